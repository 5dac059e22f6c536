#pragma once

#include "harness/report/row/result.hpp"

namespace muonbench {

/// Why the device's measured ceiling rules the result's time out, or nothing.
std::string why_too_fast(const Result& result, const DeviceInfo& device);

}  // namespace muonbench
