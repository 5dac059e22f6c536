#pragma once

#include "kernels/step/chunk_table.hpp"

namespace muonbench {

/// What happens to the gradients of a whole model before any rule sees them: micro-batches are
/// summed, and one factor on the device turns that sum into the clipped mean.
class Gradients {
 public:
  /// Where micro-batches are summed, which needs fp32, each tensor's `grad` is pointed at its sum.
  Gradients(Device& device, const GradientRule& rule, const std::vector<UpdateTensors*>& tensors);

  void add_micro_batch(Device& device, StepClock* clock) const;
  void find_scale(Device& device) const;
  void clear(Device& device) const;
  /// Null where it is always 1.
  [[nodiscard]] const double* scale() const { return scale_.data<double>(); }

 private:
  GradientRule rule_;
  Buffer sums_;
  ChunkTable into_sums_;
  ChunkTable measured_;
  Buffer squares_;
  Buffer scale_;
};

}  // namespace muonbench
