#include <array>
#include <cstring>

#include "kernels/cpu/operations.hpp"
#include "kernels/cpu/parallel.hpp"

namespace muonbench::cpu {
namespace {

constexpr Index tile = 16;  // a cache line of floats
using Line [[gnu::vector_size(tile * sizeof(float))]] = float;

// Interleaving the first half of the rows with the second, four times over, transposes 16 x 16.
MUONBENCH_VECTORISED void transpose_tile(float* to, const float* from, Index leading) {
  struct Row {
    Line values;
  };
  std::array<Row, tile> rows{};
#pragma GCC unroll 16
  for (Index i = 0; i < tile; ++i) std::memcpy(&rows[i], from + i * leading, sizeof(Row));
#pragma GCC unroll 4
  for (int round = 0; round < 4; ++round) {
    const std::array<Row, tile> old = rows;
#pragma GCC unroll 8
    for (Index i = 0; i < tile / 2; ++i) {
      const Line& a = old[i].values;
      const Line& b = old[i + tile / 2].values;
      rows[2 * i].values =
          __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
      rows[2 * i + 1].values = __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28,
                                                       13, 29, 14, 30, 15, 31);
    }
  }
#pragma GCC unroll 16
  for (Index i = 0; i < tile; ++i) std::memcpy(to + i * leading, &rows[i], sizeof(Row));
}

// Fills the upper part of the rows [top, top + tile).
void mirror_band(const View& matrix, Index top) {
  auto* data = static_cast<float*>(matrix.data);
  const Index side = matrix.rows;
  const Index leading = matrix.leading;
  const Index bottom = std::min(side, top + tile);
  const Index whole = std::max(bottom, side / tile * tile);
  for (Index col = bottom; col < whole; col += tile) {
    transpose_tile(data + top * leading + col, data + col * leading + top, leading);
  }
  for (Index row = top; row < bottom; ++row) {
    const auto copy = [&](Index col) { data[row * leading + col] = data[col * leading + row]; };
    for (Index col = row + 1; col < bottom; ++col) copy(col);
    for (Index col = whole; col < side; ++col) copy(col);
  }
}

}  // namespace

void mirror_lower(const View& matrix) {
  // A long band goes with a short one, so that threads get equal work.
  const Index bands = ceil_div(matrix.rows, tile);
  parallel_for(ceil_div(bands, 2), matrix.shape().elements() / 2, [&](Index band) {
    mirror_band(matrix, band * tile);
    if (const Index partner = bands - 1 - band; partner != band) {
      mirror_band(matrix, partner * tile);
    }
  });
}

}  // namespace muonbench::cpu
