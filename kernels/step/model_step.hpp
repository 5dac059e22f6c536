#pragma once

#include "kernels/step/gradients.hpp"
#include "kernels/step/matrix_step.hpp"
#include "kernels/step/sharded_matrix_step.hpp"

namespace muonbench {

/// A model's tensors, routed. The caller owns the parameters, the gradients and the state.
struct StepSpec {
  MatrixBatches muon{};
  std::vector<UpdateTensors> others{};  ///< all of one type
  UpdateRule rule{};                    ///< for the others
  Hyperparameters hyperparameters{};
  GradientRule gradients{};
  Sharding sharding{};  ///< with a link, the tensors are this rank's shards
};

/// One optimizer step of a whole model. Its parts are each of Muon's shapes, which share one
/// workspace, and then the other tensors, which share one launch.
class ModelStep {
 public:
  ModelStep(Device& device, StepSpec spec);

  /// Takes in the gradients as they stand. Only a step that accumulates needs it.
  void add_micro_batch(Device& device) const { gradients_.add_micro_batch(device, clock()); }
  /// `device` is the constructor's, or one that forwards to it. Nothing is allocated.
  void run(Device& device, const Watcher& watcher = {},
           const OrthogonalCallback& observe = {}) const;

  /// In device memory. It starts at step 0.
  [[nodiscard]] StepClock* clock() const { return clock_.data<StepClock>(); }
  /// Sets the clock, and forgets any micro-batches.
  void restart(Device& device, const StepClock& clock = {}) const;

 private:
  void find_gradient_scale(Device& device) const;

  Link* link_;
  Gradients gradients_;
  Buffer clock_;
  Buffer workspace_;
  std::vector<MatrixStep> shapes_;
  std::optional<ShardedMatrixStep> sharded_;
  ChunkTable other_chunks_;
  std::optional<Update> others_;
};

}  // namespace muonbench
