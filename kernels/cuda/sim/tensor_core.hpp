#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "muonbench/spec/precision.hpp"

// What tensor cores compute, bit for bit (Khattak and Mikaitis, arXiv:2512.07004). They do not
// round to nearest. For each block of products, with the accumulator c:
//
//   1. Products are exact. A product's exponent is the sum of its factors' exponents.
//   2. e is the largest exponent among the non-zero products and c, and at least a floor.
//   3. Each product, and c, is truncated toward zero to a multiple of 2^(e - 23 - extra bits).
//   4. Their exact sum is truncated toward zero to fp32, and is the next c.

namespace muonbench::cuda::sim {

struct Card {
  int compute_capability;
  int block;  ///< of 16-bit products; tf32 has half as many
  int extra_bits;
  int lowest_exponent;
};

inline constexpr Card a100{80, 8, 1, -132};   // Ada computes alike
inline constexpr Card h100{90, 16, 2, -133};  // and so do the H200 and the B200

/// The one that MUONBENCH_SIM_GPU names. Throws Misuse if it names none.
const Card& simulated_card();

inline constexpr int lanes = 16;  ///< dot products that are computed side by side
using Sums = std::array<float, lanes>;

/// value = significand * 2^exponent, so that no product leaves fp32's range. A subnormal number
/// has its type's lowest normal exponent.
struct Factor {
  float significand;
  std::int32_t exponent;
};
struct Factors {
  std::array<float, lanes> significands;
  std::array<std::int32_t, lanes> exponents;

  [[nodiscard]] Factor operator[](int lane) const { return {significands[lane], exponents[lane]}; }
};

/// The values are of that precision, but for tf32, to which they are truncated.
Factors factors_of(const Sums& values, Precision precision);

/// sums[lane] += the sum over k of varying[k][lane] * common[k].
void accumulate(const Card& card, Precision precision, std::span<const Factors> varying,
                std::span<const Factor> common, Sums& sums);

}  // namespace muonbench::cuda::sim
