#pragma once

#include "kernels/device.hpp"

namespace muonbench {

inline constexpr Index usual_workspace_budget = Index{4} << 30;

/// How many matrices go through the steps together, so that Muon's workspace for them keeps within
/// `budget` bytes where one matrix's does. Nothing is measured for this.
Plan grouping_for(const DeviceInfo& device, const NewtonSchulzSpec& spec, Index budget,
                  const Hyperparameters& h);

}  // namespace muonbench
