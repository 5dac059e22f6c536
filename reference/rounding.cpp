#include "reference/rounding.hpp"

#include <bit>
#include <limits>

namespace muonbench::reference {

float decode_bf16(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16U); }

float decode_fp16(std::uint16_t bits) {
  const unsigned exponent = (bits >> 10U) & 0x1FU;
  const unsigned fraction = bits & 0x3FFU;
  float size = 0;
  if (exponent == 0x1FU) {
    size = fraction == 0 ? std::numeric_limits<float>::infinity()
                         : std::numeric_limits<float>::quiet_NaN();
  } else if (exponent == 0) {
    size = static_cast<float>(fraction) * 0x1p-24F;
  } else {
    size = static_cast<float>(fraction + 0x400U) * static_cast<float>(1U << exponent) * 0x1p-25F;
  }
  return (bits & 0x8000U) != 0 ? -size : size;
}

}  // namespace muonbench::reference
