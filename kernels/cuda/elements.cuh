#pragma once

#include <cstdint>

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "kernels/element_dispatch.hpp"
#include "kernels/host_device.hpp"
#include "kernels/view.hpp"

namespace muonbench::cuda {

using Elements = ElementTypes<__nv_bfloat16, __half>;

/// Neighbouring elements that move in accesses of up to 16 bytes.
template <class T, int count>
struct alignas(count * sizeof(T) < 16 ? count * sizeof(T) : 16) Pack {
  T values[count];  // NOLINT(*-avoid-c-arrays): std::array's members are not device functions
};

template <class T, int count>
MUONBENCH_HOST_DEVICE double sum_of_squares(const Pack<T, count>& pack) {
  double sum = 0;
  for (const T element : pack.values) {
    const double value = static_cast<float>(element);
    sum += value * value;
  }
  return sum;
}

/// The fewest elements that fill 16 bytes in each of the types.
template <class... Types>
inline constexpr int pack_width = ((sizeof(Types) == 2) || ...) ? 8 : 4;

}  // namespace muonbench::cuda
