#include "harness/subjects/python_device.hpp"

#include "harness/subjects/plain_work.hpp"
#include "kernels/cpu/cpu_device.hpp"
#include "kernels/forwarding_device.hpp"
#include "kernels/support/errors.hpp"
#include "kernels/support/spec_names.hpp"

namespace muonbench {
namespace {

// The host lends it its threads and its clock, but no memory: so nothing can run there in its name.
class DescribedDevice final : public ForwardingDevice {
 public:
  DescribedDevice(std::unique_ptr<Device> host, const DeviceChoice& choice,
                  const nlohmann::json& facts)
      : ForwardingDevice(host.get()), host_(std::move(host)), info_(host_->info()) {
    if (!choice.is_cpu()) {
      info_ = {.model = facts.at("model"),
               .processors = facts.at("processors"),
               .memory_bytes = facts.at("memory_bytes"),
               .cache_bytes = facts.at("cache_bytes")};
    }
    info_.kind = choice.kind;
    info_.ordinal = choice.ordinal;
    for (const auto& [name, version] : facts.at("libraries").items())
      info_.libraries.emplace_back(name, version);
  }

  [[nodiscard]] const DeviceInfo& info() const override { return info_; }
  std::optional<Index> free_bytes() override {
    return info_.is_host || info_.memory_bytes == 0 ? std::nullopt
                                                    : std::optional(info_.memory_bytes);
  }
  void* allocate(Index /*bytes*/) override {
    throw DeviceError("only Python can work on " + info_.kind);
  }

 private:
  std::unique_ptr<Device> host_;
  DeviceInfo info_;
};

}  // namespace

Implementation no_kernel() {
  return {.kind = Implementation::Kind::python,
          .function = "DeviceWork",
          .module = "muonbench_worker.device_work"};
}

Worker::Answer ask_device(Worker& worker, const DeviceChoice& device, Worker::Event event) {
  event.fields.update({{"library", device.library()}, {"device", device.name_in_library()}});
  Worker::Answer answer = worker.ask(std::move(event));
  worker.suspend();
  return answer;
}

PythonDevice open_python_device(const DeviceChoice& choice, const WorkerOptions& options) {
  try {
    Worker worker(no_kernel(), options);
    const nlohmann::json facts = ask_device(worker, choice, {{{"do", "describe"}}}).fields;
    PythonDevice opened{std::make_unique<DescribedDevice>(make_cpu_device(), choice, facts), {}};
    opened.arithmetic = PlainWork(*opened.device, &worker).arithmetic();
    return opened;
  } catch (const InputError&) {
    throw;
  } catch (const std::runtime_error& error) {
    throw DeviceError(fmt::format("cannot use {}: {}", choice.name(), error.what()));
  }
}

}  // namespace muonbench
