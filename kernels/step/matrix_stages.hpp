#pragma once

#include "kernels/arena.hpp"
#include "kernels/step/chunk_table.hpp"
#include "muonbench/spec/newton_schulz.hpp"

namespace muonbench {

/// The matrices of one shape that a matrix optimizer steps.
struct MatrixBatch {
  const OptimizerDescriptor* optimizer = nullptr;
  NewtonSchulzSpec newton_schulz;  ///< its batch counts them
  Plan plan;
  Hyperparameters hyperparameters;
  std::vector<UpdateTensors> stacks;  ///< of one or more whole matrices each, anywhere in memory
};

/// What goes into Newton-Schulz and what comes out. Matrix i has place i modulo their batch.
struct StageScratch {
  View direction;
  View orthogonal;
  double* squares = nullptr;  ///< partial sums for the norm of each direction

  StageScratch(Arena& arena, const Shape& shape, Storage result_type);
  [[nodiscard]] Index squares_each() const {
    return ChunkTable::chunks_in(direction.shape().matrix_elements());
  }
};

/// A matrix optimizer's stages before and after Newton-Schulz. They gather the matrices into a
/// batch and scatter it again, so nothing is copied.
class MatrixStages {
 public:
  MatrixStages(Device& device, const MatrixBatch& matrices, const StageScratch& scratch);

  /// Each runs on `count` matrices from `first` on, and clears `step.starts_step`.
  void run_before(Device& device, StepContext& step, Index first, Index count) const {
    run({stages_.begin(), orthogonalise()}, device, step, first, count);
  }
  void run_after(Device& device, StepContext& step, Index first, Index count) const {
    run({orthogonalise() + 1, stages_.end()}, device, step, first, count);
  }
  [[nodiscard]] const StageScratch& scratch() const { return scratch_; }

 private:
  [[nodiscard]] std::vector<Stage>::const_iterator orthogonalise() const;
  void run(std::span<const Stage> stages, Device& device, StepContext& step, Index first,
           Index count) const;

  std::vector<Stage> stages_;
  Hyperparameters hyperparameters_;
  StageScratch scratch_;
  ChunkTable inward_;   ///< gradients and momentum, to the direction
  ChunkTable outward_;  ///< the orthogonalised direction and any further state, to the parameters
};

}  // namespace muonbench
