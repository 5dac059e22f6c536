#pragma once

#include <vector>

#include "kernels/product_table.hpp"

namespace muonbench::cpu {

/// Products through OpenBLAS. Reduced precisions are computed in fp32 on copies in `scratch`, which
/// grows on the first call for a shape, and rounded as tensor cores round.
ProductImplementation library_products(std::vector<float>& scratch);

}  // namespace muonbench::cpu
