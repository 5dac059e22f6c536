#pragma once

#include "kernels/vectorised.hpp"
#include "muonbench/spec/shape.hpp"

namespace muonbench::cpu {

template <class T>
MUONBENCH_VECTORISED static double sum_of_squares(const T* values, Index count) {
  double sum = 0;
#pragma omp simd simdlen(32) reduction(+ : sum)
  for (Index i = 0; i < count; ++i) {
    const double value = static_cast<float>(values[i]);
    sum += value * value;
  }
  return sum;
}

}  // namespace muonbench::cpu
