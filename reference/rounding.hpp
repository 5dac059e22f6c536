#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

#include "muonbench/spec/precision.hpp"

namespace muonbench::reference {

/// A binary floating-point format, by its parameters alone.
struct Format {
  double unit_roundoff;
  double smallest_spacing;
  double max;

  /// The nearest number of the format, ties to even, or an infinity.
  [[nodiscard]] double round(double x) const {
    const double size = std::fabs(x);
    if (!(size < 2 * max)) return x * std::numeric_limits<double>::infinity();
    const auto binade =
        std::bit_cast<double>(std::bit_cast<std::uint64_t>(size) & 0x7FF0000000000000U);
    // Doubles from this value up are one spacing apart, so adding it rounds.
    const double shift = std::max(binade * 2 * unit_roundoff, smallest_spacing) * 0x1p52;
    const double rounded = (size + shift) - shift;
    return std::copysign(rounded > max ? std::numeric_limits<double>::infinity() : rounded, x);
  }
};

inline constexpr Format fp32_format{0x1p-24, 0x1p-149, 0x1.FFFFFEp127};
inline constexpr Format tf32_format{0x1p-11, 0x1p-136, 0x1.FFCp127};
inline constexpr Format bf16_format{0x1p-8, 0x1p-133, 0x1.FEp127};
inline constexpr Format fp16_format{0x1p-11, 0x1p-24, 65504};

constexpr const Format& format_of(Storage storage) {
  switch (storage) {
    case Storage::bf16:
      return bf16_format;
    case Storage::fp16:
      return fp16_format;
    case Storage::fp32:
      break;
  }
  return fp32_format;
}

/// Of one stored value's relative error, in u^2, averaged over where the value lies in a binade.
inline constexpr double rounding_variance = 0.18;

/// The unit roundoff of what a product's operands are held to.
constexpr double unit_roundoff(Precision precision) {
  return (precision == Precision::tf32 ? tf32_format : format_of(storage_of(precision)))
      .unit_roundoff;
}

float decode_bf16(std::uint16_t bits);
float decode_fp16(std::uint16_t bits);

}  // namespace muonbench::reference
