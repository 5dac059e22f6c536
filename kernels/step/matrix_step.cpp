#include "kernels/step/matrix_step.hpp"

#include <algorithm>

namespace muonbench {
namespace {

// The update reads Newton-Schulz's result in the type that it was computed in. A GPU, where the
// passes' traffic counts, also writes a bf16 direction in bf16. fp16 has too little range to hold
// a direction before it is normalised.
StageScratch lay_out(Arena& arena, const MatrixBatch& matrices, bool is_host) {
  const NewtonSchulzSpec& spec = matrices.newton_schulz;
  StageScratch scratch(arena, matrices, matrices.plan.group_size(spec.shape.batch),
                       storage_of(spec.precision));
  if (!is_host && spec.precision == Precision::bf16) scratch.direction.type = Storage::bf16;
  return scratch;
}

}  // namespace

Index MatrixStep::workspace_bytes(const MatrixBatch& matrices, Index side_multiple) {
  Arena arena(nullptr);
  lay_out(arena, matrices, true);
  return arena.used() +
         NewtonSchulz::workspace_bytes(matrices.newton_schulz, matrices.plan, side_multiple);
}

MatrixStep::MatrixStep(Device& device, const MatrixBatch& matrices,
                       std::span<const UpdateTensors> tensors, Arena workspace)
    : stages_(device, matrices, tensors, lay_out(workspace, matrices, device.info().is_host)),
      newton_schulz_(matrices.newton_schulz, matrices.plan, workspace.bytes(0)) {}

void MatrixStep::run(Device& device, StepContext& step, const OrthogonalCallback& observe) const {
  const StageScratch& scratch = stages_.scratch();
  const Index batch = spec().shape.batch;
  for (Index first = 0; first < batch; first += scratch.direction.batch) {
    const Index count = std::min(scratch.direction.batch, batch - first);
    stages_.run_before(device, step, first, count);
    newton_schulz_.run(device, scratch.direction.matrices(0, count),
                       scratch.orthogonal.matrices(0, count), scratch.known_squares());
    stages_.run_after(device, step, first, count, observe);
  }
}

}  // namespace muonbench
