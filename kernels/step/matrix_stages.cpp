#include "kernels/step/matrix_stages.hpp"

#include <algorithm>

namespace muonbench {

StageScratch::StageScratch(Arena& arena, const Shape& shape, Storage result_type)
    : direction(arena.matrices(Storage::fp32, shape)),
      orthogonal(arena.matrices(result_type, shape)),
      squares(arena.scalars(shape.batch * squares_each())) {}

MatrixStages::MatrixStages(Device& device, const MatrixBatch& matrices, const StageScratch& scratch)
    : stages_(matrices.optimizer->stages),
      hyperparameters_(matrices.hyperparameters),
      scratch_(scratch) {
  const Index size = scratch.direction.shape().matrix_elements();
  std::vector<UpdateTensors> inward;
  std::vector<UpdateTensors> outward;
  for (const UpdateTensors& stack : matrices.stacks) {
    for (Index first = 0; first < stack.count; first += size) {
      const Index place = std::ssize(inward) % scratch.direction.batch;
      UpdateTensors& in = inward.emplace_back(stack.slice(first, size));
      in.direction = scratch.direction.matrices(place, 1).data;
      in.direction_type = scratch.direction.type;
      UpdateTensors& out = outward.emplace_back(in);
      out.first_state = in.second_state;
      out.direction = scratch.orthogonal.matrices(place, 1).data;
      out.direction_type = scratch.orthogonal.type;
    }
  }
  inward_ = ChunkTable(device, inward);
  outward_ = ChunkTable(device, outward);
}

std::vector<Stage>::const_iterator MatrixStages::orthogonalise() const {
  return std::ranges::find(stages_, Stage(Tag<Orthogonalise>{}).index(), &Stage::index);
}

void MatrixStages::run(std::span<const Stage> stages, Device& device, StepContext& step,
                       Index first, Index count) const {
  const auto chunks_of = [&, each = scratch_.squares_each()](const ChunkTable& table) {
    return table.chunks().slice(first * each, count * each);
  };
  for (const Stage& stage : stages) {
    if (const auto* rule = std::get_if<UpdateRule>(&stage)) {
      device.update(
          {*rule, hyperparameters_, {}, chunks_of(outward_), {step.clock, step.starts_step}});
    } else {
      device.advance_momentum({hyperparameters_, chunks_of(inward_), step, scratch_.squares});
    }
    step.starts_step = false;
  }
}

}  // namespace muonbench
