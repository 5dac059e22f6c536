#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <map>

#include "muonbench/spec/precision.hpp"

namespace muonbench::reference {

enum class Rounding : std::uint8_t {
  nearest,
  truncated,  ///< the other bits are dropped
  other,      ///< at random, say. It is emulated as `nearest`
};

/// How many bits after the leading one a value keeps, and how it loses the rest.
struct Cut {
  int bits = 23;
  Rounding rounding = Rounding::nearest;

  [[nodiscard]] float operator()(float value) const {
    const int lost = Cut{}.bits - bits;
    if (lost <= 0 || std::isnan(value)) return value;
    auto word = std::bit_cast<std::uint32_t>(value);
    // Just under half a unit, or half a unit if the last bit that is kept is odd.
    if (rounding != Rounding::truncated) word += (1U << (lost - 1)) - 1 + ((word >> lost) & 1U);
    return std::bit_cast<float>(word >> lost << lost);
  }
};

/// What a device's matrix product really does in one dtype.
struct ProductArithmetic {
  Cut operands;
  Cut sums;           ///< the accumulator
  int sum_block = 1;  ///< the terms that it takes in between two of its roundings
  Cut results;
  bool flushes_subnormals = false;  ///< of fp16 operands, where they are large enough to matter
};

/// For each dtype that a device has.
using DeviceArithmetic = std::map<Precision, ProductArithmetic>;

}  // namespace muonbench::reference
