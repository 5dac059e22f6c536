#pragma once

#include <nlohmann/json.hpp>

#include "harness/sweep/case.hpp"
#include "kernels/device.hpp"

namespace muonbench {

/// All that a function may ask for by naming a parameter.
std::vector<std::string> python_setting_names();

/// A case as python/worker_session.py prepares it.
nlohmann::json python_case(const Case& c, const DeviceInfo& device);

}  // namespace muonbench
