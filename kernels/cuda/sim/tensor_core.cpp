#include "kernels/cuda/sim/tensor_core.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <string_view>

#include "kernels/cuda/sim/machine.hpp"
#include "kernels/vectorised.hpp"

// Every loop over the lanes is free of branches, so that it becomes a few vector instructions.

namespace muonbench::cuda::sim {
namespace {

using Integers = std::array<std::int32_t, lanes>;
constexpr std::int32_t exponent_of_zero = -1000;  // so that it never is the largest
constexpr std::int32_t lowest_fp32_exponent = -126;

/// Zero below fp32's normal range.
float power_of_two(std::int32_t exponent) {
  return std::bit_cast<float>(std::max(exponent + 127, 0) << 23);
}

// Infinity and NaN stay in the significand.
[[gnu::always_inline]] inline Factor split(float value, std::int32_t lowest) {
  const std::int32_t stored = (std::bit_cast<std::int32_t>(value) >> 23 & 0xFF) - 127;
  const std::int32_t exponent = std::clamp(stored, lowest, 127);
  return {value * power_of_two(1 - exponent) * 0.5F, value == 0 ? exponent_of_zero : exponent};
}

/// In whole units of 2^unit, toward zero. A value that is not finite is accounted for elsewhere.
[[gnu::always_inline]] inline std::int32_t truncated(Factor term, std::int32_t unit) {
  const float scaled = term.significand * power_of_two(term.exponent - unit);
  return static_cast<std::int32_t>(std::fabs(scaled) < 0x1p30F ? scaled : 0);
}

[[gnu::always_inline]] inline float toward_zero(double value) {
  const auto nearest = static_cast<float>(value);
  const bool too_far = (std::fabs(nearest) > std::fabs(value)) & (std::fabs(value) < 0x1p128);
  return std::bit_cast<float>(std::bit_cast<std::int32_t>(nearest) - (too_far ? 1 : 0));
}

MUONBENCH_VECTORISED void add_block(const Card& card, const Factors* varying, const Factor* common,
                                    int count, Sums& sums) {
  Factors c{};
  Integers unit{};
#pragma omp simd
  for (int lane = 0; lane < lanes; ++lane) {
    const Factor parts = split(sums[lane], lowest_fp32_exponent);
    c.significands[lane] = parts.significand;
    c.exponents[lane] = parts.exponent;
    unit[lane] = std::max(parts.exponent, card.lowest_exponent);
  }
  for (int k = 0; k < count; ++k) {
#pragma omp simd
    for (int lane = 0; lane < lanes; ++lane) {
      const std::int32_t exponent = varying[k].exponents[lane] + common[k].exponent;
      unit[lane] = exponent > unit[lane] ? exponent : unit[lane];
    }
  }
  for (std::int32_t& exponent : unit) exponent -= 23 + card.extra_bits;

  // A term is under 2^27 units, so 16 of them just fit in 32 bits.
  Integers total{};
  Sums non_finite = c.significands;  // an ordinary sum, for what infinities and NaN make of it
  for (int k = 0; k < count; ++k) {
#pragma omp simd
    for (int lane = 0; lane < lanes; ++lane) {
      const Factor product{varying[k].significands[lane] * common[k].significand,
                           varying[k].exponents[lane] + common[k].exponent};
      total[lane] += truncated(product, unit[lane]);
      non_finite[lane] += product.significand;
    }
  }
#pragma omp simd
  for (int lane = 0; lane < lanes; ++lane) {
    const double units = static_cast<double>(total[lane]) + truncated(c[lane], unit[lane]);
    const auto size_of_unit = std::bit_cast<double>(std::int64_t{unit[lane] + 1023} << 52);
    const float finite = toward_zero(units * size_of_unit);
    sums[lane] = std::fabs(non_finite[lane]) < 0x1p30F ? finite : non_finite[lane];
  }
}

MUONBENCH_VECTORISED void split_all(const Sums& values, std::uint32_t kept_bits,
                                    std::int32_t lowest, Factors& factors) {
#pragma omp simd
  for (int lane = 0; lane < lanes; ++lane) {
    const Factor parts =
        split(std::bit_cast<float>(std::bit_cast<std::uint32_t>(values[lane]) & kept_bits), lowest);
    factors.significands[lane] = parts.significand;
    factors.exponents[lane] = parts.exponent;
  }
}

}  // namespace

const Card& simulated_card() {
  const char* variable = std::getenv("MUONBENCH_SIM_GPU");
  const std::string_view name = variable == nullptr || *variable == 0 ? "h100" : variable;
  require(name == "h100" || name == "a100", "MUONBENCH_SIM_GPU must be h100 or a100");
  return name == "a100" ? a100 : h100;
}

Factors factors_of(const Sums& values, Precision precision) {
  constexpr std::uint32_t tf32_bits = 0xFFFFE000U;  // the 16-bit types have no more than these
  Factors factors{};
  split_all(values, tf32_bits, precision == Precision::fp16 ? -14 : lowest_fp32_exponent, factors);
  return factors;
}

void accumulate(const Card& card, Precision precision, std::span<const Factors> varying,
                std::span<const Factor> common, Sums& sums) {
  const std::size_t block = precision == Precision::tf32 ? card.block / 2 : card.block;
  for (std::size_t k = 0; k < common.size(); k += block) {
    add_block(card, &varying[k], &common[k], static_cast<int>(std::min(block, common.size() - k)),
              sums);
  }
}

}  // namespace muonbench::cuda::sim
