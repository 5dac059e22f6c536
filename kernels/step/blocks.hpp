#pragma once

#include <vector>

#include "kernels/ranks/partition.hpp"
#include "muonbench/spec/hyperparameters.hpp"
#include "muonbench/spec/split.hpp"

namespace muonbench {

/// Where one block of a split matrix lies in it: its elements, in row-major order, are runs of
/// equal length at equal distances. A matrix that is not split is one block of one run.
struct Block {
  Shape shape;       ///< as it is stored, and whole even where this is a shard of it
  Index first = 0;   ///< from the start of the matrix
  Index run = 0;     ///< elements in each run
  Index stride = 0;  ///< from the start of one run to that of the next
  Index runs = 1;

  [[nodiscard]] Index elements() const { return run * runs; }

  /// Calls `visit(in the matrix, in the block, length)` for each stretch of some of its elements.
  template <class Visit>
  void for_each_stretch(Index from, Index count, Visit visit) const {
    for (Index at = from, length = 0; at < from + count; at += length) {
      length = std::min(from + count - at, run - at % run);
      visit(first + at / run * stride + at % run, at, length);
    }
  }
};

/// The split must fit the matrix's outputs.
std::vector<Block> blocks_of(const Shape& matrix, const Split& split, Weights weights);

/// A batch for each shape of block, in that many matrices.
std::vector<Shape> batches_of(const std::vector<Block>& blocks, Index matrices);

/// Each block is sharded on its own, as tensor parallelism does it. A rank holds its shards of a
/// matrix's blocks one after another, each of them dense.
std::vector<Block> shards_of(std::vector<Block> blocks, const Partition& partition);

/// Whether NorMuon's lanes are the stored columns of a block.
bool lanes_are_columns(const Shape& block, const Hyperparameters& h);
Index lane_count(const Shape& block, const Hyperparameters& h);
/// Of all the blocks of one matrix.
Index lane_count(const std::vector<Block>& blocks, const Hyperparameters& h);

}  // namespace muonbench
