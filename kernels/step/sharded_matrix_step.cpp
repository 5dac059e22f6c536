#include "kernels/step/sharded_matrix_step.hpp"

namespace muonbench {

ShardedMatrixStep::ShardedMatrixStep(Device& device, const Sharding& sharding,
                                     const std::vector<MatrixBatch>& shapes)
    : newton_schulz_(device, sharding, add_shapes(device, sharding.partition, shapes)) {}

std::vector<ParallelNewtonSchulz::Batch> ShardedMatrixStep::add_shapes(
    Device& device, const Partition& partition, const std::vector<MatrixBatch>& shapes) {
  std::vector<ParallelNewtonSchulz::Batch> batches;
  for (const MatrixBatch& matrices : shapes) {
    const Shape shard = partition.shard_of(matrices.newton_schulz.shape);
    Arena sizes(nullptr);
    const StageScratch unplaced(sizes, shard, Storage::fp32);
    Buffer memory(device, sizes.used());
    Arena arena(memory.data<std::byte>());
    const StageScratch scratch(arena, shard, Storage::fp32);
    shards_.push_back({std::move(memory), {device, matrices, scratch}});
    batches.push_back(
        {matrices.newton_schulz, matrices.plan, scratch.direction, scratch.orthogonal});
  }
  return batches;
}

void ShardedMatrixStep::run(Device& device, StepContext& step, const Watcher& watcher) const {
  for (const auto& [memory, stages] : shards_)
    stages.run_before(device, step, 0, stages.scratch().direction.batch);
  newton_schulz_.run(device, watcher);
  for (const auto& [memory, stages] : shards_)
    stages.run_after(device, step, 0, stages.scratch().direction.batch);
}

}  // namespace muonbench
