#pragma once

#include "harness/sweep/case.hpp"

namespace muonbench {

/// What one value of the input axis gives a kernel: a source for each shape, or for each tensor.
std::vector<InputSource> input_sources(const InputChoice& choice, const Job& job,
                                       const Sweep& sweep);

/// Refuses a --tensors pattern that matches nothing in any of the sweep's files.
void check_tensor_patterns(const Sweep& sweep);

}  // namespace muonbench
