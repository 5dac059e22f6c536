#pragma once

#include <cstdint>

namespace muonbench {

/// Sizes and indices are 64-bit everywhere: a batch can hold more than 2^31 elements.
using Index = std::int64_t;

/// A stack of separate row-major matrices.
struct Shape {
  Index batch = 1;
  Index rows = 0;
  Index cols = 0;

  [[nodiscard]] constexpr Index matrix_elements() const { return rows * cols; }
  [[nodiscard]] constexpr Index elements() const { return batch * rows * cols; }
  [[nodiscard]] constexpr Index short_side() const { return rows < cols ? rows : cols; }
  [[nodiscard]] constexpr Index long_side() const { return rows < cols ? cols : rows; }
  friend constexpr bool operator==(const Shape&, const Shape&) = default;
};

}  // namespace muonbench
