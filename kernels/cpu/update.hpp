#pragma once

#include "kernels/update.hpp"

namespace muonbench::cpu {

void update(const Update& update);
void advance_momentum(const MomentumPass& pass);
void sum_gradient_squares(const TensorChunks& chunks, double* squares);

}  // namespace muonbench::cpu
