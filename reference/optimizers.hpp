#pragma once

#include <string_view>

#include "reference/matrix.hpp"
#include "reference/update_rules.hpp"

namespace muonbench::reference {

/// Turns the orthogonalised momentum of one step, in the parameter's orientation, into the
/// direction that is taken. `state` starts empty.
using Rescale = void (*)(Matrix& direction, std::vector<double>& state, const Hyperparameters& h);

/// An optimizer's fp64 formula. An element-wise one has `step`; a variant of Muon has `rescale`.
struct Formula {
  std::string_view name;
  UpdateStep step{};
  Rescale rescale = nullptr;
};

/// By the name of its descriptor. Throws std::logic_error if it has none.
const Formula& formula_of(std::string_view optimizer);

}  // namespace muonbench::reference
