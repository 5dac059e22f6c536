#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "kernels/host_device.hpp"
#include "muonbench/spec/precision.hpp"
#include "muonbench/spec/shape.hpp"

namespace muonbench {

constexpr Index ceil_div(Index value, Index divisor) { return (value + divisor - 1) / divisor; }
constexpr Index round_up(Index value, Index multiple) {
  return ceil_div(value, multiple) * multiple;
}

/// Whether a GPU can read and write there 16 bytes at a time.
template <class... Pointers>
MUONBENCH_HOST_DEVICE bool pack_aligned(Pointers... pointers) {
  return ((reinterpret_cast<std::uintptr_t>(pointers) % 16 == 0) && ...);
}

/// A non-owning, strided view of a batch of matrices in a device's memory.
struct View {
  void* data = nullptr;
  Storage type = Storage::fp32;
  Index batch = 0;
  Index rows = 0;  ///< as seen, that is after any transposition
  Index cols = 0;
  Index leading = 0;  ///< elements from one stored row to the next
  Index batch_stride = 0;
  bool is_transposed = false;

  static View dense(void* data, Storage type, const Shape& shape) {
    return {data, type, shape.batch, shape.rows, shape.cols, shape.cols, shape.matrix_elements()};
  }

  explicit operator bool() const { return data != nullptr; }
  friend bool operator==(const View&, const View&) = default;

  [[nodiscard]] Shape shape() const { return {batch, rows, cols}; }

  [[nodiscard]] bool is_dense() const { return *this == dense(data, type, shape()); }

  [[nodiscard]] View transposed() const {
    View view = *this;
    std::swap(view.rows, view.cols);
    view.is_transposed = !is_transposed;
    return view;
  }

  /// The same memory in the orientation in which it is stored.
  [[nodiscard]] View stored() const { return is_transposed ? transposed() : *this; }

  [[nodiscard]] Index offset(Index matrix, Index row, Index col) const {
    return matrix * batch_stride + (is_transposed ? col * leading + row : row * leading + col);
  }

  [[nodiscard]] View matrices(Index first, Index count) const {
    View view = advanced(offset(first, 0, 0));
    view.batch = count;
    return view;
  }

  [[nodiscard]] View block(Index row, Index col, Index block_rows, Index block_cols) const {
    View view = advanced(offset(0, row, col));
    view.rows = block_rows;
    view.cols = block_cols;
    return view;
  }

  /// The bytes from the first element to the end of the last.
  [[nodiscard]] Index span_bytes() const {
    return (offset(batch - 1, rows - 1, cols - 1) + 1) * bytes_of(type);
  }

 private:
  [[nodiscard]] View advanced(Index elements) const {
    View view = *this;
    if (data != nullptr) view.data = static_cast<std::byte*>(data) + elements * bytes_of(type);
    return view;
  }
};

}  // namespace muonbench
