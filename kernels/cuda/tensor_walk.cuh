#pragma once

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/update.hpp"

namespace muonbench::cuda {

template <int value>
using Width = std::integral_constant<int, value>;

/// Calls `visit(Width, i)` for this thread's share of the tensors: whole packs of `width` where the
/// arrays are aligned for them, and then what is left one element at a time.
template <int width, class Visit>
__device__ void walk(const UpdateTensors& tensors, Index thread, Index threads, Visit visit) {
  const bool aligned = pack_aligned(tensors.param, tensors.grad, tensors.first_state,
                                    tensors.second_state, tensors.direction) &&
                       tensors.run % width == 0 && tensors.stride % width == 0;
  const Index packs = aligned ? tensors.count / width : 0;
  for (Index i = thread; i < packs; i += threads) visit(Width<width>{}, i);
  for (Index i = packs * width + thread; i < tensors.count; i += threads) visit(Width<1>{}, i);
}

template <class Rule>
struct Prepared {
  Rule rule;
  float grad_scale;
};

template <class Rule>
__global__ void prepare_rule(Hyperparameters hyperparameters, StepContext step,
                             Prepared<Rule>* prepared) {
  if (step.starts_step) ++step.clock->step;
  *prepared = {Rule(hyperparameters, *step.clock),
               step.grad_scale == nullptr ? 1 : static_cast<float>(*step.grad_scale)};
}

/// A rule's constants take fp64 powers, so one thread works them out for the next launch.
template <class Rule>
const Prepared<Rule>* prepare(const Queue& queue, const Hyperparameters& hyperparameters,
                              const StepContext& step) {
  auto* prepared = static_cast<Prepared<Rule>*>(queue.workspace);
  launch(queue, prepare_rule<Rule>, 1, 1, hyperparameters, step, prepared);
  return prepared;
}

}  // namespace muonbench::cuda
