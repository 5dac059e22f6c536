#pragma once

#include "kernels/update.hpp"
#include "muonbench/optimizer.hpp"

// What the facade refuses. Each check throws std::invalid_argument, with the cause.

namespace muonbench {

void check_parameters(const Parameters& parameters);
void check_settings(const OptimizerSettings& settings, const Parameters& parameters);
void check_placement(const Placement& placement);
void check_lr_factor(double factor);
/// That it is whole in itself.
void check_state(const OptimizerState& state);
/// That it is of the parameters, methods and type of `own`, whose arrays may be left out.
void check_state_fits(const OptimizerState& state, const OptimizerState& own);

}  // namespace muonbench
