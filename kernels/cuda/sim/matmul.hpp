#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "muonbench/spec/precision.hpp"

// The arithmetic of the stand-in for cuBLASLt.

namespace muonbench::cuda::sim {

/// Column-major, in device memory.
struct Matrix {
  std::byte* data = nullptr;
  Storage type = Storage::fp32;
  std::int64_t rows = 0, cols = 0, leading = 0;

  [[nodiscard]] std::size_t bytes() const { return ((cols - 1) * leading + rows) * bytes_of(type); }
  [[nodiscard]] bool overlaps(const Matrix& other) const {
    return data < other.data + other.bytes() && other.data < data + bytes();
  }
};

/// Whether no two share an entry. Tiles of one matrix interleave, and still are disjoint.
bool are_disjoint(const std::vector<Matrix>& matrices);

/// D = alpha op(A) op(B) + beta C. All but plain fp32 runs on the simulated card's tensor cores.
struct Matmul {
  bool transpose_a, transpose_b;
  bool tf32;
  float alpha, beta;

  void run(const Matrix& a, const Matrix& b, const Matrix& c, const Matrix& d) const;
};

}  // namespace muonbench::cuda::sim
