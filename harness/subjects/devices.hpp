#pragma once

#include <map>
#include <memory>
#include <optional>

#include "harness/subjects/worker.hpp"
#include "harness/sweep/sweep.hpp"
#include "kernels/device.hpp"

namespace muonbench {

/// Opens one device. Throws DeviceError, with the cause, where it cannot.
std::unique_ptr<Device> open_device(const DeviceChoice& choice);

/// The devices of one run, each opened once.
class Devices {
 public:
  /// For a command that runs only our own kernels, and so refuses a device of PyTorch or JAX.
  Devices() = default;
  explicit Devices(WorkerOptions python) : python_(std::move(python)) {}

  /// Opens the device and names it: `auto` becomes the first GPU, or else the CPU.
  DeviceChoice resolve(const DeviceChoice& choice);
  void resolve_all(std::vector<Sweep>& sweeps);
  Device& get(const DeviceChoice& choice);
  /// Makes `cuda` mean the GPU of this process's turn on its machine, and not the first.
  void take_gpu_in_turn(int turn) {
    turn_ = turn;
    automatic_.reset();
  }
  /// Puts a device in the place of the one of that name.
  void adopt(const DeviceChoice& choice, std::unique_ptr<Device> device);

  [[nodiscard]] std::vector<DeviceInfo> opened() const;
  /// Null but for a device of PyTorch or JAX.
  [[nodiscard]] std::shared_ptr<const reference::DeviceArithmetic> arithmetic_of(
      const DeviceChoice& choice) const;
  /// What `auto` took and why, once it has been asked for.
  [[nodiscard]] const std::string& automatic_note() const { return automatic_note_; }

 private:
  std::optional<WorkerOptions> python_;
  std::map<std::string, std::shared_ptr<const reference::DeviceArithmetic>> arithmetic_;
  std::map<std::string, std::unique_ptr<Device>> devices_;
  std::optional<DeviceChoice> automatic_;
  std::string automatic_note_;
  std::optional<int> turn_;
};

}  // namespace muonbench
