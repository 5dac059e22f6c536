#include "kernels/cuda/kernels.hpp"
#include "kernels/cuda/sums.cuh"
#include "kernels/cuda/tensor_walk.cuh"

// The passes that sum squares as they go. Each block takes one chunk.

namespace muonbench::cuda {
namespace {

template <class Param, class State, class Direction, int width>
__device__ double advance_pack(const Prepared<Momentum>& prepared, const UpdateTensors& chunk,
                               Index pack) {
  using Directions = Pack<Direction, width>;
  using Params = Pack<Param, width>;
  using States = Pack<State, width>;
  const Index stored = chunk.place_of(pack * width) / width;
  const Params grads = static_cast<const Params*>(chunk.grad)[stored];
  States ms = static_cast<const States*>(chunk.first_state)[stored];
  Params params{};
  if (prepared.rule.reads_parameters()) params = static_cast<const Params*>(chunk.param)[stored];

  Directions directions{};
  for (int i = 0; i < width; ++i) {
    auto m = static_cast<float>(ms.values[i]);
    directions.values[i] =
        Direction(prepared.rule(static_cast<float>(params.values[i]),
                                prepared.grad_scale * static_cast<float>(grads.values[i]), m));
    ms.values[i] = State(m);
  }
  static_cast<States*>(chunk.first_state)[stored] = ms;
  static_cast<Directions*>(chunk.direction)[pack] = directions;
  return sum_of_squares(directions);
}

template <class Param, class State>
__global__ void advance_chunks(const Prepared<Momentum>* in_memory, const UpdateTensors* chunks,
                               double* squares) {
  const Prepared<Momentum> prepared = *in_memory;
  const UpdateTensors chunk = chunks[blockIdx.x];
  double sum = 0;
  walk<pack_width<Param, State>>(chunk, threadIdx.x, blockDim.x, [&](auto width, Index i) {
    constexpr int count = decltype(width)::value;
    sum += chunk.direction_type == Storage::bf16
               ? advance_pack<Param, State, __nv_bfloat16, count>(prepared, chunk, i)
               : advance_pack<Param, State, float, count>(prepared, chunk, i);
  });
  sum = block_sum(sum);
  if (threadIdx.x == 0) squares[blockIdx.x] = sum;
}

template <class T>
__global__ void square_gradients(const UpdateTensors* chunks, double* squares) {
  const UpdateTensors chunk = chunks[blockIdx.x];
  double sum = 0;
  walk<pack_width<T>>(chunk, threadIdx.x, blockDim.x, [&](auto width, Index i) {
    const auto pack = static_cast<const Pack<T, decltype(width)::value>*>(chunk.grad)[i];
    sum += sum_of_squares(pack);
  });
  sum = block_sum(sum);
  if (threadIdx.x == 0) squares[blockIdx.x] = sum;
}

}  // namespace

void advance_momentum(const Queue& queue, const MomentumPass& pass) {
  const auto* prepared = prepare<Momentum>(queue, pass.hyperparameters, pass.step);
  Elements::with(pass.chunks.type, pass.chunks.state_type,
                 [&]<class Param, class State>(Tag<Param>, Tag<State>) {
                   launch(queue, advance_chunks<Param, State>,
                          static_cast<unsigned>(pass.chunks.count), block_size, prepared,
                          pass.chunks.list, pass.squares);
                 });
}

void sum_gradient_squares(const Queue& queue, const TensorChunks& chunks, double* squares) {
  Elements::with(chunks.type, [&]<class T>(Tag<T>) {
    launch(queue, square_gradients<T>, static_cast<unsigned>(chunks.count), block_size, chunks.list,
           squares);
  });
}

}  // namespace muonbench::cuda
