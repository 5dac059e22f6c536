#pragma once

#include "harness/compare/time_change.hpp"

namespace muonbench {

/// Of samples that a PairedSampler took. There must be at least one pair.
TimeChange compare_pairs(const std::vector<double>& old_ms, const std::vector<double>& new_ms,
                         const TimeRules& rules);

}  // namespace muonbench
