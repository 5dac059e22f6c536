#include "harness/subjects/devices.hpp"

#include <nlohmann/json.hpp>

#include "cli/destinations.hpp"
#include "cli/sweep_flags.hpp"
#include "harness/judge/product_probe.hpp"
#include "harness/measure/ceiling.hpp"
#include "harness/report/context.hpp"
#include "harness/subjects/python_device.hpp"
#include "harness/subjects/yardstick.hpp"
#include "kernels/support/errors.hpp"
#include "kernels/support/text.hpp"

namespace muonbench::cli {
namespace {

std::vector<DeviceChoice> open_devices(const Arguments& arguments, Devices& devices) {
  if (arguments.has("device")) {
    return mapped(mapped(items_of({arguments.values.at("device")}), DeviceChoice::parse),
                  [&](const DeviceChoice& choice) { return devices.resolve(choice); });
  }
  std::vector choices{devices.resolve({"cpu"})};
  try {
    for (int ordinal = 0;; ++ordinal) choices.push_back(devices.resolve({"cuda", ordinal}));
  } catch (const DeviceError& error) {
    if (choices.size() == 1) tell(error.what());
  }
  return choices;
}

// An array library does not know all of these for every device.
std::string heading(const DeviceChoice& choice, const DeviceInfo& info) {
  std::vector<std::string> facts{info.model};
  if (info.processors > 0)
    facts.push_back(counted(info.processors, info.is_host ? "thread" : "multiprocessor"));
  for (const auto& [bytes, what] :
       {std::pair{info.memory_bytes, "memory"}, {info.cache_bytes, "cache"}}) {
    if (bytes > 0)
      facts.push_back(fmt::format("{} of {}", bytes_text(static_cast<double>(bytes)), what));
  }
  for (const auto& [name, version] : info.libraries) {
    if (choice.is_python() && name != "openblas")
      facts.push_back(fmt::format("{} {}", name, version));
  }
  return fmt::format("{}: {}\n", choice.name(), printable(join(facts, ", ")));
}

void show_products(const reference::DeviceArithmetic& arithmetic, Destinations& out) {
  out.print("  What its matrix products do, in bits after the leading one:\n");
  for (const auto& [name, dtype] : std::span(precision_names).first(4)) {
    out.print(fmt::format("    {}  {}\n", name,
                          arithmetic.contains(dtype) ? arithmetic_text(dtype, arithmetic.at(dtype))
                                                     : "not supported"));
  }
  for (const auto& [dtype, found] : arithmetic) {
    if (const std::string habit = coarseness_text(dtype, found); !habit.empty())
      out.print(fmt::format("  This device {}, so a correct kernel can fail in {}.\n", habit,
                            name_of(precision_names, dtype)));
  }
}

void show_ceilings(const PlainWork& work, const reference::DeviceArithmetic& arithmetic,
                   Json& described, Destinations& out) {
  constexpr int bursts = 5;
  warm_up(work);
  std::map<Precision, Ceiling> gemms;
  for (const auto& [dtype, found] : arithmetic) gemms.emplace(dtype, dtype);
  Ceiling copy(std::nullopt);
  for (int burst = 0; burst < bursts; ++burst) {
    for (auto& [dtype, gemm] : gemms) gemm.measure(work);
    copy.measure(work);
  }
  const auto show = [&](const std::string& name, const Ceiling& ceiling, const char* unit) {
    described["ceiling_spread"][name] = ceiling.spread();
    out.print(fmt::format("  {:<9} {:>10.4g} {}, spread {:.0f}%\n",
                          name == "copy" ? name : "GEMM " + name, ceiling.best(), unit,
                          100 * ceiling.spread()));
    return ceiling.best();
  };
  for (const auto& [dtype, gemm] : gemms) {
    const bool is_emulated = !work.is_in_python() && work.device().emulates({.precision = dtype});
    const std::string name = name_of(precision_names, dtype);
    const double tflops = show(name, gemm, is_emulated ? "TFLOP/s (emulated)" : "TFLOP/s");
    described["gemm_tflops"][name] = tflops;
  }
  const double gbps = show("copy", copy, "GB/s, read plus written");
  described["copy_gbps"] = gbps;
}

Json measure(Device& device, const DeviceChoice& choice, const WorkerOptions& options,
             Destinations& out) {
  out.print(heading(choice, device.info()));
  Worker worker(no_kernel(), options);
  const PlainWork work(device, choice.is_python() ? &worker : nullptr);
  const auto arithmetic = choice.arithmetic ? *choice.arithmetic : work.arithmetic();
  Json described = device_json(device.info());
  described["products"] = products_json(arithmetic);
  if (device.info().has_clock) show_ceilings(work, arithmetic, described, out);
  show_products(arithmetic, out);
  return described;
}

ExitCode describe_devices(const Arguments& arguments) {
  set_threads(arguments);
  Destinations out(arguments, {"json"}, {});
  const WorkerOptions options = worker_options(arguments);
  Devices devices(options);
  const std::vector<DeviceChoice> choices = open_devices(arguments, devices);
  Json context = make_context(arguments.command_line, devices.opened());
  context["devices"] = mapped(choices, [&](const DeviceChoice& one) {
    return measure(devices.get(one), one, options, out);
  });
  out.write("json", json_text(context) + "\n");
  return out.exit_code();
}

}  // namespace

Command devices_command() {
  const std::vector<Flag> own{
      as_list(
          {"device", "NAME", "show only these devices: cpu, cuda, cuda:N, torch:NAME or jax:NAME"}),
      threads_flag(),
      {"json", "FILE", "also write the results as JSON; - is standard output"}};
  return {"devices",
          "Show the hardware, measure its ceilings for products and copies, and say how its "
          "products round",
          {"devices", "devices --device cpu --json -",
           "devices --device torch:npu --preload torch_npu"},
          all_flags({own, worker_flags()}),
          describe_devices};
}

}  // namespace muonbench::cli
