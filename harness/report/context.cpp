#include "harness/report/context.hpp"

#include <array>
#include <cstdlib>
#include <ctime>

#include <cblas.h>
#include <fmt/chrono.h>
#include <nlohmann/json.hpp>
#include <omp.h>

#include "harness/support/embedded.hpp"
#include "kernels/support/lists.hpp"

namespace muonbench {
namespace {

// Only these, which change results or times: the whole environment could hold secrets.
constexpr std::array recorded_variables{"NVIDIA_TF32_OVERRIDE",
                                        "CUBLAS_EMULATE_SINGLE_PRECISION",
                                        "CUBLAS_EMULATION_STRATEGY",
                                        "CUBLAS_WORKSPACE_CONFIG",
                                        "CUDA_VISIBLE_DEVICES",
                                        "OPENBLAS_CORETYPE",
                                        "OPENBLAS_NUM_THREADS",
                                        "OMP_NUM_THREADS",
                                        "OMP_PROC_BIND",
                                        "OMP_WAIT_POLICY"};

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

}  // namespace muonbench
