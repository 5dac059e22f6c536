#pragma once

#include <span>

#include "kernels/buffer.hpp"

namespace muonbench {

/// Tensors of one type, cut into TensorChunks whose list it keeps on the device.
class ChunkTable {
 public:
  ChunkTable() = default;
  ChunkTable(Device& device, std::span<const UpdateTensors> tensors);

  [[nodiscard]] const TensorChunks& chunks() const { return chunks_; }
  static Index chunks_in(Index elements) { return ceil_div(elements, TensorChunks::longest); }

 private:
  Buffer list_;
  TensorChunks chunks_;
};

}  // namespace muonbench
