#include "kernels/step/blocks.hpp"

namespace muonbench {

// Where the outputs are rows, a block has a run in each repeat of the sizes. Where they are
// columns, the repeats go on through every row, so it has that many runs in each.
std::vector<Block> blocks_of(const Shape& matrix, const Split& split, Weights weights) {
  const Shape whole{1, matrix.rows, matrix.cols};
  if (split.is_whole()) return {{whole, 0, whole.elements(), whole.elements()}};
  const auto [one, outputs, inputs] = as_out_in(whole, weights);
  const std::vector<Index> sizes =
      split.sizes.empty() ? std::vector(split.equal_blocks, outputs / split.equal_blocks)
                          : split.sizes;
  const Index period = split.interleaved ? split.period() : outputs;
  const Index unit = weights == Weights::out_in ? inputs : 1;  // elements from output to output
  std::vector<Block> blocks;
  for (Index first = 0; const Index size : sizes) {
    const Shape shape = as_out_in({1, size * (outputs / period), inputs}, weights);
    blocks.push_back(
        {shape, first * unit, size * unit, period * unit, shape.elements() / (size * unit)});
    first += size;
  }
  return blocks;
}

std::vector<Shape> batches_of(const std::vector<Block>& blocks, Index matrices) {
  std::vector<Shape> batches;
  for (const Block& block : blocks) {
    const auto found = std::ranges::find_if(batches, [&](const Shape& batch) {
      return batch.rows == block.shape.rows && batch.cols == block.shape.cols;
    });
    (found != batches.end() ? *found : batches.emplace_back(0, block.shape.rows, block.shape.cols))
        .batch += matrices;
  }
  return batches;
}

std::vector<Block> shards_of(std::vector<Block> blocks, const Partition& partition) {
  if (partition.mode == Parallel::none) return blocks;
  for (Index first = 0; Block& block : blocks) {
    const Index elements = partition.shard_of(block.shape).elements();
    block = {block.shape, first, elements, elements};
    first += elements;
  }
  return blocks;
}

bool lanes_are_columns(const Shape& block, const Hyperparameters& h) {
  const Shape weight = as_out_in(block, h.weights);
  const bool are_outputs = h.lanes == Lanes::rows || weight.rows >= weight.cols;
  return are_outputs == (h.weights == Weights::in_out);
}

Index lane_count(const Shape& block, const Hyperparameters& h) {
  return lanes_are_columns(block, h) ? block.cols : block.rows;
}

Index lane_count(const std::vector<Block>& blocks, const Hyperparameters& h) {
  Index count = 0;
  for (const Block& block : blocks) count += lane_count(block.shape, h);
  return count;
}

}  // namespace muonbench
