#pragma once

#include "kernels/ranks/parallel_newton_schulz.hpp"
#include "kernels/step/matrix_stages.hpp"

namespace muonbench {

/// A matrix optimizer on matrices of which each rank holds a shard. Only Newton-Schulz needs the
/// other ranks.
class ShardedMatrixStep {
 public:
  /// The stacks are of this rank's shards.
  ShardedMatrixStep(Device& device, const Sharding& sharding,
                    const std::vector<MatrixBatch>& shapes);

  void run(Device& device, StepContext& step, const Watcher& watcher) const;

 private:
  struct Shards {
    Buffer memory;
    MatrixStages stages;
  };
  std::vector<ParallelNewtonSchulz::Batch> add_shapes(Device& device, const Partition& partition,
                                                      const std::vector<MatrixBatch>& shapes);

  std::vector<Shards> shards_;
  ParallelNewtonSchulz newton_schulz_;
};

}  // namespace muonbench
