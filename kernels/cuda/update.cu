#include "kernels/cuda/kernels.hpp"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/tensor_walk.cuh"

namespace muonbench::cuda {
namespace {

template <class T, int width>
__device__ Pack<float, width> load_floats(const void* array, Index pack) {
  const Pack<T, width> stored = static_cast<const Pack<T, width>*>(array)[pack];
  Pack<float, width> floats;
  for (int i = 0; i < width; ++i) floats.values[i] = static_cast<float>(stored.values[i]);
  return floats;
}

// The whole grid takes one branch, which spares each rule a kernel for each type of direction.
template <class Rule, class Param, int width>
__device__ Pack<float, width> load_gradients(const UpdateTensors& tensors, Index pack) {
  if constexpr (reads_direction<Rule>) {
    switch (tensors.direction_type) {
      case Storage::bf16:
        return load_floats<__nv_bfloat16, width>(tensors.direction, pack);
      case Storage::fp16:
        return load_floats<__half, width>(tensors.direction, pack);
      case Storage::fp32:
        break;
    }
    return load_floats<float, width>(tensors.direction, pack);
  } else {
    return load_floats<Param, width>(tensors.grad, pack);
  }
}

// A pack can span rows.
template <int width>
__device__ void scale_by_lanes(const LaneFactors& lanes, const UpdateTensors& tensors, Index pack,
                               Pack<float, width>& directions) {
  const Index bytes = tensors.direction_type == Storage::fp32 ? 4 : 2;
  const Index position = lanes.position_of(tensors.direction, bytes) + pack * width;
  Index row = position / lanes.cols;
  Index col = position - row * lanes.cols;
  const double* factors = lanes.of_row(row);
  for (int i = 0; i < width; ++i, ++col) {
    if (col == lanes.cols) {
      col = 0;
      factors = lanes.of_row(++row);
    }
    directions.values[i] =
        static_cast<float>(factors[lanes.of_columns ? col : 0] * directions.values[i]);
  }
}

template <class Param, class State, int width, class Rule>
__device__ void step_pack(const Prepared<Rule>& prepared, const UpdateTensors& tensors,
                          const LaneFactors& lanes, Index pack) {
  using Params = Pack<Param, width>;
  using States = Pack<State, width>;
  constexpr bool has_first = Rule::state_count >= 1;
  constexpr bool has_second = Rule::state_count == 2;

  const Index stored = reads_direction<Rule> ? tensors.place_of(pack * width) / width : pack;
  Params params = static_cast<const Params*>(tensors.param)[stored];
  States ms{};
  States vs{};
  if constexpr (has_first) ms = static_cast<const States*>(tensors.first_state)[stored];
  if constexpr (has_second) vs = static_cast<const States*>(tensors.second_state)[stored];
  auto grads = load_gradients<Rule, Param, width>(tensors, pack);
  if constexpr (reads_direction<Rule>) {
    if (lanes.values != nullptr) scale_by_lanes(lanes, tensors, pack, grads);
  }
  for (int i = 0; i < width; ++i) {
    auto p = static_cast<float>(params.values[i]);
    auto m = static_cast<float>(ms.values[i]);
    auto v = static_cast<float>(vs.values[i]);
    prepared.rule(p, prepared.grad_scale * grads.values[i], m, v);
    params.values[i] = Param(p);
    ms.values[i] = State(m);
    vs.values[i] = State(v);
  }
  static_cast<Params*>(tensors.param)[stored] = params;
  if constexpr (has_first) static_cast<States*>(tensors.first_state)[stored] = ms;
  if constexpr (has_second) static_cast<States*>(tensors.second_state)[stored] = vs;
}

// With chunks each block takes one. Without, the whole grid shares `whole`.
template <class Rule, class Param, class State>
__global__ void step_elements(const Prepared<Rule>* in_memory, UpdateTensors whole,
                              const UpdateTensors* chunks, LaneFactors lanes) {
  const Prepared<Rule> prepared = *in_memory;
  const bool alone = chunks != nullptr;
  const UpdateTensors tensors = alone ? chunks[blockIdx.x] : whole;
  walk<pack_width<Param, State>>(
      tensors, alone ? Index{threadIdx.x} : thread_in_grid(),
      alone ? Index{blockDim.x} : threads_in_grid(), [&](auto width, Index i) {
        step_pack<Param, State, decltype(width)::value>(prepared, tensors, lanes, i);
      });
}

template <class Rule, class Param, class State>
void step(const Queue& queue, const Update& job) {
  const Prepared<Rule>* prepared = prepare<Rule>(queue, job.hyperparameters, job.step);
  const Index packs = job.tensors.count / pack_width<Param, State>;
  const unsigned blocks = job.chunks.count > 0 ? static_cast<unsigned>(job.chunks.count)
                                               : grid_for(queue, ceil_div(packs, block_size));
  launch(queue, step_elements<Rule, Param, State>, blocks, block_size, prepared, job.tensors,
         job.chunks.list, job.lanes);
}

template <class Rule>
void step_any_type(const Queue& queue, const Update& job) {
  Elements::with(job.type(), job.state_type(),
                 [&]<class Param, class State>(Tag<Param>, Tag<State>) {
                   step<Rule, Param, StateOf<Rule, State>>(queue, job);
                 });
}

}  // namespace

void update(const Queue& queue, const Update& update) {
  std::visit([&]<class Rule>(Tag<Rule>) { step_any_type<Rule>(queue, update); }, update.rule);
}

}  // namespace muonbench::cuda
