#include "kernels/step/gradients.hpp"

#include <utility>

#include "kernels/support/lists.hpp"

namespace muonbench {

Gradients::Gradients(Device& device, const GradientRule& rule,
                     const std::vector<UpdateTensors*>& tensors)
    : rule_(rule) {
  if (rule.accumulate == 1 && rule.clip_norm == 0) return;
  scale_ = Buffer(device, sizeof(double));
  const double mean = 1.0 / rule.accumulate;
  device.upload(scale_.data(), &mean, sizeof mean);

  if (rule.accumulate > 1) {
    constexpr Index aligned = 8;
    Index total = 0;
    for (const UpdateTensors* tensor : tensors) total += round_up(tensor->count, aligned);
    sums_ = Buffer(device, total * bytes_of(Storage::fp32));
    std::vector<UpdateTensors> additions;
    for (auto* sum = sums_.data<float>(); UpdateTensors* tensor : tensors) {
      additions.push_back(
          {.count = tensor->count, .param = sum, .grad = std::exchange(tensor->grad, sum)});
      sum += round_up(tensor->count, aligned);
    }
    into_sums_ = ChunkTable(device, additions);
    clear(device);
  }
  if (rule.clip_norm > 0) {
    measured_ = ChunkTable(
        device, mapped(tensors, [](const UpdateTensors* tensor) {
          return UpdateTensors{.count = tensor->count, .type = tensor->type, .grad = tensor->grad};
        }));
    squares_ = Buffer(device, measured_.chunks().count * Index{sizeof(double)});
  }
}

void Gradients::add_micro_batch(Device& device, StepClock* clock) const {
  if (rule_.accumulate == 1) return;
  device.update({.rule = Tag<Accumulate>{},
                 .chunks = into_sums_.chunks(),
                 .step = {.clock = clock, .starts_step = false}});
}

// For the sum S of N micro-batches, min(1, clip / |S/N|) / N is 1 / max(|S| / clip, N).
void Gradients::find_scale(Device& device) const {
  if (rule_.clip_norm == 0) return;
  device.sum_gradient_squares(measured_.chunks(), squares_.data<double>());
  device.reduce(
      {.in = {.batch = 1},
       .rule = {.factor = 1 / rule_.clip_norm, .eps = static_cast<double>(rule_.accumulate)},
       .scale = scale_.data<double>(),
       .squares = squares_.data<double>(),
       .squares_per_matrix = measured_.chunks().count});
}

void Gradients::clear(Device& device) const {
  if (rule_.accumulate > 1) device.fill(sums_.data(), 0, sums_.bytes());
}

}  // namespace muonbench
