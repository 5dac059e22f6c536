#pragma once

#include "kernels/cuda/gemm.hpp"

// cuBLAS has no 16-bit or batched SYRK, so a symmetric result is a staircase of general products
// over its lower triangle, and then a mirror.

namespace muonbench::cuda {

ProductImplementation library_products(const Queue& queue, Gemm& gemm);

}  // namespace muonbench::cuda
