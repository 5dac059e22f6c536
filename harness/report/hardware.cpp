#include <map>
#include <set>

#include <fmt/core.h>

#include "harness/report/context.hpp"
#include "harness/support/format.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

std::map<std::string, std::set<std::string>> devices_by_kind(const ReportedDevices& devices) {
  std::map<std::string, std::set<std::string>> kinds;
  for (const ReportedDevice& device : devices) {
    kinds[device.kind].insert(
        fmt::format("{} ({}, {} cache)", device.model,
                    counted(device.processors, device.kind == "cpu" ? "thread" : "multiprocessor"),
                    bytes_text(static_cast<double>(device.cache_bytes))));
  }
  return kinds;
}

}  // namespace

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
