#pragma once

#include <span>
#include <string_view>

#include "reference/matrix.hpp"
#include "reference/update_rules.hpp"

namespace muonbench::reference {

/// Turns the orthogonalised momentum of one step, in the parameter's orientation, into the
/// direction that is taken. `state` starts empty.
using Rescale = void (*)(Matrix& direction, std::vector<double>& state, const Hyperparameters& h);

/// A form that some libraries have in place of an optimizer's usual step.
struct OtherStep {
  std::string_view difference;
  UpdateStep step;
};

/// An optimizer's fp64 formula. An element-wise one has `step`; a variant of Muon has `rescale`.
struct Formula {
  std::string_view name;
  UpdateStep step{};
  Rescale rescale = nullptr;
  std::span<const OtherStep> other_steps;  ///< only to say what a wrong result looks like
};

/// By the name of its descriptor. Throws std::logic_error if it has none.
const Formula& formula_of(std::string_view optimizer);

}  // namespace muonbench::reference
