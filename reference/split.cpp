#include "reference/split.hpp"

namespace muonbench::reference {

std::vector<float> OutputSet::of(std::span<const float> matrix) const {
  const auto [one, rows, cols] = shape();
  std::vector<float> entries(rows * cols);
  for (Index row = 0; row < rows; ++row) {
    for (Index col = 0; col < cols; ++col) {
      entries[row * cols + col] = weights == Weights::out_in
                                      ? matrix[numbers[row] * whole.cols + col]
                                      : matrix[row * whole.cols + numbers[col]];
    }
  }
  return entries;
}

// The outputs are dealt to the blocks in turn, each taking its size, until none is left.
std::vector<OutputSet> split_outputs(const Shape& whole, const Split& split, Weights weights) {
  const Index outputs = as_out_in(whole, weights).rows;
  std::vector<Index> sizes = split.sizes;
  if (sizes.empty()) sizes.assign(split.equal_blocks, outputs / split.equal_blocks);
  std::vector<OutputSet> blocks(sizes.size(), {whole, weights});
  for (Index next = 0, turn = 0; next < outputs; turn = (turn + 1) % std::ssize(sizes)) {
    for (Index i = 0; i < sizes[turn]; ++i) blocks[turn].numbers.push_back(next++);
  }
  return blocks;
}

}  // namespace muonbench::reference
