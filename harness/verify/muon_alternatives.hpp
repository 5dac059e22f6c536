#pragma once

#include "harness/verify/nearest.hpp"

namespace muonbench {

/// The methods that a kernel may have run in the place of a matrix optimizer's case, with the
/// likeliest first.
std::vector<Explanation> muon_alternatives(const Case& c);

}  // namespace muonbench
