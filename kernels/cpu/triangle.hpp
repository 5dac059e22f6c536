#pragma once

#include <vector>

#include "kernels/product_table.hpp"

namespace muonbench::cpu {

/// Our own products: one triangle of a symmetric result, with the sum and the mirror fused, and
/// general ones by the same code. A plan's algorithm is a position in `micro_kernels`. `scratch`
/// grows on the first call for a shape.
ProductImplementation triangle_products(std::vector<float>& scratch);

}  // namespace muonbench::cpu
