#pragma once

#include "kernels/lanes.hpp"

namespace muonbench::cpu {

void sum_lanes(const LaneSums& job);
void scale_lanes(const LaneScaling& job);

}  // namespace muonbench::cpu
