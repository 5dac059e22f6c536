#pragma once

#include "harness/report/row/row.hpp"
#include "kernels/device.hpp"

namespace muonbench {

/// The fields of a RunContext.
Json make_context(const std::vector<std::string>& command, const std::vector<DeviceInfo>& devices);
Json device_json(const DeviceInfo& device);

}  // namespace muonbench
