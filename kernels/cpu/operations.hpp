#pragma once

#include <vector>

#include "kernels/lanes.hpp"
#include "kernels/product_table.hpp"
#include "kernels/scaling.hpp"
#include "kernels/update.hpp"

namespace muonbench::cpu {

void update(const Update& update);
void advance_momentum(const MomentumPass& pass);
void sum_gradient_squares(const TensorChunks& chunks, double* squares);

void sum_lanes(const LaneSums& job);
void scale_lanes(const LaneScaling& job);

/// `partial_sums` is scratch, which grows on the first call for a shape.
void reduce(const Reduction& reduction, std::vector<double>& partial_sums);
void convert(const Conversion& conversion);

/// Copies the lower triangle of one square fp32 matrix over the upper.
void mirror_lower(const View& matrix);

/// Products through OpenBLAS. Reduced precisions are computed in fp32 on copies in `scratch`, which
/// grows on the first call for a shape, and rounded as tensor cores round.
ProductImplementation library_products(std::vector<float>& scratch);

/// Our own products: one triangle of a symmetric result, with the sum and the mirror fused, and
/// general ones by the same code. A plan's algorithm is a position in `micro_kernels`. `scratch`
/// grows on the first call for a shape.
ProductImplementation triangle_products(std::vector<float>& scratch);

}  // namespace muonbench::cpu
