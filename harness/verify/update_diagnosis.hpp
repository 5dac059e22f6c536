#pragma once

#include <optional>

#include "harness/verify/trajectory_model.hpp"

namespace muonbench {

/// Another element-wise rule or setting that the parameters would pass as.
std::optional<std::string> diagnose_update(const Case& c, const Input& input,
                                           const std::vector<float>& params);

}  // namespace muonbench
