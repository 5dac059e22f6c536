#include "harness/subjects/shards.hpp"

namespace muonbench {
namespace {

// What a rank holds of a part. Of split matrices it has a row for each, with all its blocks.
Shape shard_shape(const Case& part) {
  if (part.input->split.is_whole()) return part.own_partition().shard_of(part.shape());
  const Block last = shards_of(part.blocks(), part.own_partition()).back();
  return {part.shape().batch, 1, last.first + last.elements()};
}

// Calls `copy(in the whole, in the shard, length)` for each row of a rank's part of each block.
template <class Copy>
void for_each_row(const Case& part, int rank, Copy copy) {
  const Partition partition = part.own_partition();
  const std::vector<Block> blocks = part.blocks();
  const std::vector<Block> shards = shards_of(blocks, partition);
  const Index held = shard_shape(part).matrix_elements();
  for (std::size_t b = 0; b < blocks.size(); ++b) {
    const Shape shard = partition.shard_of(blocks[b].shape);
    const View mine = partition.part_of(View::dense(nullptr, Storage::fp32, blocks[b].shape), rank);
    const Index start = rank * (partition.dim == 0 ? shard.matrix_elements() : shard.cols);
    for (Index i = 0; i < part.shape().batch * mine.rows; ++i) {
      const Index matrix = i / mine.rows;
      const Index row = i % mine.rows;
      const Index first = start + mine.offset(0, row, 0);
      blocks[b].for_each_stretch(first, mine.cols, [&](Index from, Index at, Index length) {
        copy(matrix * part.shape().matrix_elements() + from,
             matrix * held + shards[b].first + row * shard.cols + at - first, length);
      });
    }
  }
}

}  // namespace

Input shard_of(const Case& part, const Input& whole, int rank) {
  const Shape shape = shard_shape(part);
  const auto cut = [&](const std::vector<float>& period) {
    std::vector<float> shard(shape.elements());
    for_each_row(part, rank, [&](Index from, Index to, Index length) {
      std::ranges::copy(stretch_of(period, from, length), shard.begin() + to);
    });
    return shard;
  };
  Input input{shape, cut(whole.values), {}};
  for (const std::vector<float>& gradient : whole.gradients)
    input.gradients.push_back(cut(gradient));
  return input;
}

void put_shard(const Case& part, std::span<const float> shard, int rank,
               std::vector<float>& whole) {
  whole.resize(part.shape().elements());
  for_each_row(part, rank, [&](Index to, Index from, Index length) {
    std::ranges::copy(shard.subspan(from, length), whole.begin() + to);
  });
}

}  // namespace muonbench
