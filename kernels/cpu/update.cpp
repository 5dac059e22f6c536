#include <array>

#include "kernels/cpu/elements.hpp"
#include "kernels/cpu/operations.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/cpu/sum_of_squares.hpp"

namespace muonbench::cpu {
namespace {

float factor_in(const double* scale) { return scale == nullptr ? 1 : static_cast<float>(*scale); }

template <class Body>
void for_each_chunk(const TensorChunks& chunks, Body body) {
  parallel_for(chunks.count, chunks.count * TensorChunks::longest,
               [&](Index i) { body(chunks.list[i], i); });
}

// Calls `body(dense tensors, their place in the direction)`.
template <class Body>
void for_each_run(const UpdateTensors& chunk, Body body) {
  const Index run = chunk.run == 0 ? chunk.count : chunk.run;
  for (Index first = 0; first < chunk.count; first += run) body(chunk.slice(first, run), first);
}

template <class Param, class State, class Rule, class Grad>
MUONBENCH_VECTORISED void step_chunk(const Rule rule, const UpdateTensors tensors,
                                     const Grad* grads, float grad_scale) {
  auto* params = static_cast<Param*>(tensors.param);
  auto* ms = static_cast<State*>(tensors.first_state);
  auto* vs = static_cast<State*>(tensors.second_state);
#pragma GCC ivdep
  for (Index i = 0; i < tensors.count; ++i) {
    auto p = static_cast<float>(params[i]);
    float m = 0;
    float v = 0;
    if constexpr (Rule::state_count >= 1) m = static_cast<float>(ms[i]);
    if constexpr (Rule::state_count == 2) v = static_cast<float>(vs[i]);
    rule(p, grad_scale * static_cast<float>(grads[i]), m, v);
    params[i] = Param(p);
    if constexpr (Rule::state_count >= 1) ms[i] = State(m);
    if constexpr (Rule::state_count == 2) vs[i] = State(v);
  }
}

template <class T>
MUONBENCH_VECTORISED void widen(const T* from, Index count, float* to) {
  for (Index i = 0; i < count; ++i) to[i] = static_cast<float>(from[i]);
}

// Goes through a chunk a row at a time.
template <class T>
MUONBENCH_VECTORISED void widen_and_scale(const T* from, Index count, const LaneFactors& lanes,
                                          float* to) {
  const Index start = lanes.position_of(from, sizeof(T));
  for (Index done = 0, length = 0; done < count; done += length) {
    const Index col = (start + done) % lanes.cols;
    const double* factors = lanes.of_row((start + done) / lanes.cols);
    length = std::min(count - done, lanes.cols - col);
    if (lanes.of_columns) {
      for (Index i = 0; i < length; ++i)
        to[done + i] = static_cast<float>(factors[col + i] * static_cast<float>(from[done + i]));
    } else {
      for (Index i = 0; i < length; ++i)
        to[done + i] = static_cast<float>(*factors * static_cast<float>(from[done + i]));
    }
  }
}

// Preparing a chunk in the cache spares each rule a copy of its loop for each kind of direction.
const float* directions_of(const UpdateTensors& chunk, const LaneFactors& lanes, float* room) {
  if (chunk.direction_type == Storage::fp32 && lanes.values == nullptr)
    return static_cast<const float*>(chunk.direction);
  Elements::with(chunk.direction_type, [&]<class T>(Tag<T>) {
    const auto* from = static_cast<const T*>(chunk.direction);
    lanes.values == nullptr ? widen(from, chunk.count, room)
                            : widen_and_scale(from, chunk.count, lanes, room);
  });
  return room;
}

template <class Param, class State, class Rule>
void step(const Rule& rule, const Update& job) {
  const auto step_one = [&, scale = factor_in(job.step.grad_scale)](const UpdateTensors& chunk,
                                                                    Index) {
    if constexpr (reads_direction<Rule>) {
      std::array<float, TensorChunks::longest> room;
      const float* directions = directions_of(chunk, job.lanes, room.data());
      for_each_run(chunk, [&](const UpdateTensors& run, Index first) {
        step_chunk<Param, State>(rule, run, directions + first, 1);
      });
    } else {
      step_chunk<Param, State>(rule, chunk, static_cast<const Param*>(chunk.grad), scale);
    }
  };
  if (job.chunks.count > 0) return for_each_chunk(job.chunks, step_one);

  constexpr Index line = 64;  // threads meet at multiples of this, so that they share no cache line
  const Index count = job.tensors.count;
  parallel_ranges(ceil_div(count, line), count, [&](Index first, Index last) {
    if (last > first)
      step_one(job.tensors.slice(first * line, std::min(last * line, count) - first * line), 0);
  });
}

template <class Param, class State, bool reads_parameters>
MUONBENCH_VECTORISED void advance_chunk(const Momentum momentum, const UpdateTensors chunk,
                                        float grad_scale) {
  const auto* params = static_cast<const Param*>(chunk.param);
  const auto* grads = static_cast<const Param*>(chunk.grad);
  auto* ms = static_cast<State*>(chunk.first_state);
  auto* directions = static_cast<float*>(chunk.direction);
#pragma GCC ivdep
  for (Index i = 0; i < chunk.count; ++i) {
    auto m = static_cast<float>(ms[i]);
    directions[i] = momentum(reads_parameters ? static_cast<float>(params[i]) : 0,
                             grad_scale * static_cast<float>(grads[i]), m);
    ms[i] = State(m);
  }
}

}  // namespace

void update(const Update& update) {
  if (update.step.starts_step) ++update.step.clock->step;
  const auto step_by = [&]<class Rule>(Tag<Rule>) {
    const Rule rule(update.hyperparameters, *update.step.clock);
    Elements::with(update.type(), update.state_type(),
                   [&]<class Param, class State>(Tag<Param>, Tag<State>) {
                     step<Param, StateOf<Rule, State>>(rule, update);
                   });
  };
  std::visit(step_by, update.rule);
}

// A chunk's directions are still in the cache when their squares are summed.
void advance_momentum(const MomentumPass& pass) {
  if (pass.step.starts_step) ++pass.step.clock->step;
  const Momentum momentum(pass.hyperparameters, *pass.step.clock);
  Elements::with(
      pass.chunks.type, pass.chunks.state_type,
      [&]<class Param, class State>(Tag<Param>, Tag<State>) {
        const auto advance = momentum.reads_parameters() ? advance_chunk<Param, State, true>
                                                         : advance_chunk<Param, State, false>;
        for_each_chunk(pass.chunks, [&](const UpdateTensors& chunk, Index i) {
          for_each_run(chunk, [&](const UpdateTensors& run, Index) {
            advance(momentum, run, factor_in(pass.step.grad_scale));
          });
          pass.squares[i] = sum_of_squares(static_cast<const float*>(chunk.direction), chunk.count);
        });
      });
}

void sum_gradient_squares(const TensorChunks& chunks, double* squares) {
  Elements::with(chunks.type, [&]<class T>(Tag<T>) {
    for_each_chunk(chunks, [&](const UpdateTensors& chunk, Index i) {
      squares[i] = sum_of_squares(static_cast<const T*>(chunk.grad), chunk.count);
    });
  });
}

}  // namespace muonbench::cpu
