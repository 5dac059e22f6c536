#include "kernels/step/model_step.hpp"

#include <algorithm>

#include "kernels/ranks/summing_device.hpp"

namespace muonbench {
namespace {

std::vector<UpdateTensors*> all_tensors(StepSpec& spec) {
  std::vector<UpdateTensors*> all;
  for (auto* tensors : {&spec.muon.tensors, &spec.others}) {
    for (UpdateTensors& tensor : *tensors) all.push_back(&tensor);
  }
  return all;
}

Index shared_workspace_bytes(const StepSpec& spec, Index side_multiple) {
  Index bytes = sizeof(double);  // the ranks sum the gradients' norm in it
  if (spec.sharding.link != nullptr) return bytes;
  for (const MatrixBatch& matrices : spec.muon.batches)
    bytes = std::max(bytes, MatrixStep::workspace_bytes(matrices, side_multiple));
  return bytes;
}

}  // namespace

ModelStep::ModelStep(Device& device, StepSpec spec)
    : link_(spec.sharding.link),
      gradients_(device, spec.gradients, all_tensors(spec)),
      clock_(device, sizeof(StepClock)),
      workspace_(device, shared_workspace_bytes(spec, device.info().side_multiple)) {
  if (link_ != nullptr && !spec.muon.batches.empty())
    sharded_.emplace(device, spec.sharding, std::exchange(spec.muon, {}));
  for (const MatrixBatch& matrices : spec.muon.batches)
    shapes_.emplace_back(device, matrices, spec.muon.tensors, Arena(workspace_.data<std::byte>()));
  if (spec.others.size() > 1) other_chunks_ = ChunkTable(device, spec.others);
  if (!spec.others.empty()) {
    others_ = {.rule = spec.rule,
               .hyperparameters = spec.hyperparameters,
               .tensors = spec.others.front(),
               .chunks = other_chunks_.chunks()};
  }
  restart(device);
}

void ModelStep::restart(Device& device, const StepClock& clock) const {
  device.upload(clock_.data(), &clock, sizeof clock);
  gradients_.clear(device);
}

void ModelStep::find_gradient_scale(Device& device) const {
  if (link_ == nullptr) return gradients_.find_scale(device);
  SummingDevice summing(&device, &device, link_, {workspace_.data<double>()});
  gradients_.find_scale(summing);
}

void ModelStep::run(Device& device, const Watcher& watcher,
                    const OrthogonalCallback& observe) const {
  find_gradient_scale(device);
  StepContext step{.clock = clock(), .grad_scale = gradients_.scale()};
  if (sharded_) sharded_->run(device, step, watcher, observe);
  for (std::size_t part = 0; const MatrixStep& shape : shapes_)
    watch(watcher, device, {part++, &shape.spec()},
          [&](Device& on) { shape.run(on, step, observe); });
  if (std::optional<Update> others = others_) {
    others->step = step;
    watch(watcher, device, {shapes_.size()}, [&](Device& on) { on.update(*others); });
  }
  gradients_.clear(device);
}

}  // namespace muonbench
