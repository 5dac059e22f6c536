#pragma once

#include "harness/sweep/case.hpp"

namespace muonbench {

inline constexpr std::size_t max_cases = 100'000;

/// Every distinct case of the sweeps. Cases that share an input are neighbours and share its
/// InputSource, and among them so are those with one comparison key.
std::vector<Case> expand(const std::vector<Sweep>& sweeps);

}  // namespace muonbench
