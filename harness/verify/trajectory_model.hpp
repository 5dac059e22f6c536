#pragma once

#include <optional>

#include "harness/verify/step_gradients.hpp"
#include "reference/optimizers.hpp"

namespace muonbench {

/// A way in which an element-wise optimizer could have been run.
struct TrajectoryModel {
  /// `given` must outlive this.
  TrajectoryModel(const Case& c, const Input& given);

  const Input* input;
  StepGradients gradients;
  reference::UpdateStep step;
  Hyperparameters hyperparameters;
  int steps;
  Storage type;
  Storage state_type;
  bool rounds_every_operation;  ///< as a kernel that is not fused does, in 16 bits
  bool coupled_decay = false;
  bool corrects_bias = true;

  /// Where each of `count` elements of the input's period may end.
  [[nodiscard]] std::vector<reference::Element> follow(Index first, Index count) const;
};

/// Another rule or setting that the parameters are the right result of.
std::optional<std::string> diagnose_update(const Case& c, const Input& input,
                                           const std::vector<float>& params);

}  // namespace muonbench
