#include "harness/report/context.hpp"

#include <array>
#include <cstdlib>
#include <ctime>
#include <map>
#include <set>

#include <cblas.h>
#include <fmt/chrono.h>
#include <fmt/core.h>
#include <nlohmann/json.hpp>
#include <omp.h>

#include "harness/support/data_files.hpp"
#include "harness/support/format.hpp"
#include "kernels/support/lists.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

// Only these, which change results or times: the whole environment could hold secrets.
constexpr std::array recorded_variables{"NVIDIA_TF32_OVERRIDE",
                                        "CUBLAS_EMULATE_SINGLE_PRECISION",
                                        "CUBLAS_EMULATION_STRATEGY",
                                        "CUBLAS_WORKSPACE_CONFIG",
                                        "CUDA_VISIBLE_DEVICES",
                                        "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
                                        "XLA_FLAGS",
                                        "OPENBLAS_CORETYPE",
                                        "OPENBLAS_NUM_THREADS",
                                        "OMP_NUM_THREADS",
                                        "OMP_PROC_BIND",
                                        "OMP_WAIT_POLICY"};

std::map<std::string, std::set<std::string>> devices_by_kind(const ReportedDevices& devices) {
  std::map<std::string, std::set<std::string>> kinds;
  for (const ReportedDevice& device : devices) {
    kinds[device.kind].insert(fmt::format(
        "{} ({}, {} cache)", device.model,
        counted(device.processors, device.kind.ends_with("cpu") ? "thread" : "multiprocessor"),
        bytes_text(static_cast<double>(device.cache_bytes))));
  }
  return kinds;
}

}  // namespace

Json device_json(const DeviceInfo& device) {
  return {{"kind", device.kind},
          {"ordinal", device.ordinal},
          {"model", device.model},
          {"processors", device.processors},
          {"memory_bytes", device.memory_bytes},
          {"cache_bytes", device.cache_bytes}};
}

Json make_context(const std::vector<std::string>& command, const std::vector<DeviceInfo>& devices) {
  Json libraries{{"openblas", openblas_get_config()}};  // the reference uses it on any device
  for (const DeviceInfo& device : devices) {
    for (const auto& [name, version] : device.libraries) libraries[name] = version;
  }
  Json environment = Json::object();
  for (const char* name : recorded_variables) {
    if (const char* value = std::getenv(name)) environment[name] = value;
  }
  return {{"version", build_version()},
          {"commit", build_commit()},
          {"command", command},
          {"date", fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", fmt::gmtime(std::time(nullptr)))},
          {"devices", mapped(devices, device_json)},
          {"libraries", libraries},
          {"threads", omp_get_max_threads()},
          {"environment", environment}};
}

std::string label_of(const RunContext& context) {
  const Json& label = member_of(context.source, "label");
  return label.is_string() ? label.get<std::string>() : "";
}

Json make_context(const std::vector<std::string>& command, const Devices& devices) {
  Json context = make_context(command, devices.opened());
  for (Json& device : context["devices"]) {
    if (const auto arithmetic = devices.arithmetic_of({device["kind"], device["ordinal"]}))
      device["products"] = products_json(*arithmetic);
  }
  return context;
}

Json products_json(const reference::DeviceArithmetic& arithmetic) {
  const auto fields_of = [](const reference::Cut& cut) {
    constexpr std::array names{"nearest", "truncated", "other"};
    return Json{{"bits", cut.bits}, {"rounding", names.at(static_cast<std::size_t>(cut.rounding))}};
  };
  Json products = Json::object();
  for (const auto& [dtype, found] : arithmetic) {
    products[name_of(precision_names, dtype)] = {{"operands", fields_of(found.operands)},
                                                 {"sums", fields_of(found.sums)},
                                                 {"sum_block", found.sum_block},
                                                 {"results", fields_of(found.results)},
                                                 {"flushes_subnormals", found.flushes_subnormals}};
  }
  return products;
}

std::string hardware_text(const ReportedDevices& devices) {
  std::vector<std::string> all;
  for (const auto& [kind, names] : devices_by_kind(devices))
    all.insert(all.end(), names.begin(), names.end());
  return all.empty() ? "no device" : join(all, " and ");
}

bool is_same_hardware(const ReportedDevices& devices, const ReportedDevices& others) {
  const auto ours = devices_by_kind(devices);
  const auto theirs = devices_by_kind(others);
  bool shares_a_kind = false;
  for (const auto& [kind, names] : ours) {
    if (!theirs.contains(kind)) continue;
    if (theirs.at(kind) != names) return false;
    shares_a_kind = true;
  }
  return shares_a_kind || ours.empty() || theirs.empty();
}

}  // namespace muonbench
