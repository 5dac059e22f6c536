#pragma once

#include "harness/sweep/suite.hpp"

namespace muonbench {

/// The sweeps that a request stands for: itself, or one for each of its recipes and kernels, with
/// the recipe's settings under its own. With a recipe or a model, the default kernel is Muon.
std::vector<Sweep> parse_sweeps(Request request);

/// The name of the first kernel that a request stands for.
std::string first_kernel(const Request& request);

/// Those of each of a suite's requests, with the flags in place of its own values.
std::vector<Sweep> sweeps_of(const Suite& suite, const Request& flags);

}  // namespace muonbench
