#pragma once

#include <cstdint>

namespace muonbench::cuda {

/// What PlantFaults.cmake can make go wrong in the triangle kernel.
enum class Fault : std::uint8_t {
  none,
  no_wait,
  wait_too_short,
  no_barrier,
  swapped_fragment,
  unmasked_edge,
  diagonal_twice,
  no_swizzle,
};

inline Fault planted = Fault::none;

}  // namespace muonbench::cuda
