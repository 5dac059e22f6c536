#pragma once

#include <vector>

#include "muonbench/spec/newton_schulz.hpp"

namespace muonbench {

/// The rank of each job. The costliest go first, each to the rank that has the least so far.
std::vector<int> balance(const std::vector<double>& costs, int ranks);

/// In proportion to the work of orthogonalising one of its matrices.
double matrix_cost(const NewtonSchulzSpec& spec);

}  // namespace muonbench
