#include "harness/subjects/devices.hpp"

#include <fmt/core.h>

#include "harness/subjects/python_device.hpp"
#include "kernels/modules/loader.hpp"
#include "kernels/support/errors.hpp"

namespace muonbench {

std::unique_ptr<Device> open_device(const DeviceChoice& choice) {
  try {
    return open_device(choice.kind, choice.ordinal);
  } catch (const DeviceError& error) {
    throw DeviceError(fmt::format("cannot use {}: {}",
                                  choice.ordinal < 0 ? choice.kind : choice.name(), error.what()));
  }
}

DeviceChoice Devices::resolve(const DeviceChoice& choice) {
  if (choice.kind != "auto") {
    if (!turn_ || choice.kind != "cuda" || choice.ordinal != 0)
      return {choice.kind, get(choice).info().ordinal, arithmetic_of(choice)};
    std::unique_ptr<Device> gpu = open_device(DeviceChoice{"cuda", gpu_in_turn(*turn_)});
    DeviceChoice taken{"cuda", gpu->info().ordinal};
    if (!devices_.contains(taken.name())) adopt(taken, std::move(gpu));
    return taken;
  }
  if (automatic_) return *automatic_;
  try {
    const DeviceChoice gpu = resolve({"cuda"});
    automatic_note_ = fmt::format("using {} ({})", gpu.name(), get(gpu).info().model);
    return automatic_.emplace(gpu);
  } catch (const DeviceError& error) {
    automatic_note_ = fmt::format("using cpu ({}); {}", get({"cpu"}).info().model, error.what());
    return automatic_.emplace(DeviceChoice{"cpu"});
  }
}

void Devices::resolve_all(std::vector<Sweep>& sweeps) {
  for (Sweep& sweep : sweeps) {
    for (DeviceChoice& choice : sweep.devices) choice = resolve(choice);
  }
}

Device& Devices::get(const DeviceChoice& choice) {
  if (devices_.contains(choice.name())) return *devices_.at(choice.name());
  if (!choice.is_python()) {
    adopt(choice, open_device(choice));
  } else if (python_) {
    auto [device, arithmetic] = open_python_device(choice, *python_);
    adopt(choice, std::move(device));
    arithmetic_[choice.name()] = std::make_shared<reference::DeviceArithmetic>(arithmetic);
  } else {
    throw InputError("--device: this command runs our own kernels, which cannot run on {}",
                     choice.name());
  }
  return *devices_.at(choice.name());
}

std::shared_ptr<const reference::DeviceArithmetic> Devices::arithmetic_of(
    const DeviceChoice& choice) const {
  return arithmetic_.contains(choice.name()) ? arithmetic_.at(choice.name()) : nullptr;
}

void Devices::adopt(const DeviceChoice& choice, std::unique_ptr<Device> device) {
  devices_[choice.name()] = std::move(device);
}

std::vector<DeviceInfo> Devices::opened() const {
  return mapped(devices_, [](const auto& named) { return named.second->info(); });
}

}  // namespace muonbench
