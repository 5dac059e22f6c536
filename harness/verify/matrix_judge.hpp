#pragma once

#include "harness/sweep/case.hpp"
#include "harness/verify/verdict.hpp"

namespace muonbench {

/// Judges one matrix of a Newton-Schulz result, which is in the input's orientation.
/// `step_errors` has the polar error after each step, where that was measured.
Verdict judge_matrix(const Case& c, reference::MatrixTruth& truth, std::span<const float> result,
                     std::vector<double> step_errors = {});

}  // namespace muonbench
