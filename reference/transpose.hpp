#pragma once

#include <algorithm>

#include "muonbench/spec/shape.hpp"

namespace muonbench::reference {

/// Writes the transpose of the dense, row-major `rows` x `cols` matrix `in` to `out`.
template <class Out, class In>
void transpose_into(Out* out, const In* in, Index rows, Index cols) {
  constexpr Index strip = 8;  // few enough rows that a power-of-two stride still fits the cache
  constexpr Index width = 256;
#pragma omp parallel for if (rows * cols > 1 << 16)
  for (Index left = 0; left < cols; left += strip) {
    const Index right = std::min(cols, left + strip);
    for (Index top = 0; top < rows; top += width) {
      for (Index row = top; row < std::min(rows, top + width); ++row) {
        for (Index col = left; col < right; ++col) out[col * rows + row] = in[row * cols + col];
      }
    }
  }
}

}  // namespace muonbench::reference
