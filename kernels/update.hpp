#pragma once

#include <cstddef>

#include "kernels/lanes.hpp"
#include "kernels/optimizers/optimizers.hpp"

namespace muonbench {

template <class Rule>
inline constexpr bool reads_direction = std::is_base_of_v<DirectionRule, Rule>;

/// Spares a rule that has no state a copy of its loop for each type of state.
template <class Rule, class State>
using StateOf = std::conditional_t<Rule::state_count == 0, float, State>;

/// The flat arrays that a rule steps, all in device memory.
struct UpdateTensors {
  Index count = 0;
  Storage type = Storage::fp32;  ///< of the parameters and the gradients
  Storage state_type = Storage::fp32;
  void* param = nullptr;
  const void* grad = nullptr;
  void* first_state = nullptr;
  void* second_state = nullptr;
  void* direction = nullptr;  ///< of a matrix optimizer: what goes into Newton-Schulz or comes out
  Storage direction_type = Storage::fp32;
  /// A split matrix's block may lie in many short runs, which then share a chunk. `direction` is
  /// dense, and the other arrays have `run` elements every `stride`. With 0 they are dense too.
  int run = 0;
  Index stride = 0;

  /// Where element `i` of the direction is in the other arrays.
  [[nodiscard]] MUONBENCH_HOST_DEVICE Index place_of(Index i) const {
    if (run == 0) return i;
    const auto in_chunk = static_cast<int>(i);  // a GPU divides 64-bit numbers slowly
    return in_chunk / run * stride + in_chunk % run;
  }

  /// Where there are runs, `first` must start one.
  [[nodiscard]] UpdateTensors slice(Index first, Index length) const {
    const auto from = [](const void* array, Index place, Storage stored) -> void* {
      // NOLINTNEXTLINE(*-const-cast): `grad` is given its const back
      auto* bytes = static_cast<std::byte*>(const_cast<void*>(array));
      return bytes == nullptr ? nullptr : bytes + place * bytes_of(stored);
    };
    const Index place = place_of(first);
    return {length,
            type,
            state_type,
            from(param, place, type),
            from(grad, place, type),
            from(first_state, place, state_type),
            from(second_state, place, state_type),
            from(direction, first, direction_type),
            direction_type,
            run,
            stride};
  }
};

/// Any number of tensors, cut to a size that a block of threads can take, so that they all share
/// one launch and no sum depends on the number of threads.
struct TensorChunks {
  static constexpr Index longest = 1 << 14;

  const UpdateTensors* list = nullptr;  ///< in device memory
  Index count = 0;
  Storage type = Storage::fp32;
  Storage state_type = Storage::fp32;

  [[nodiscard]] TensorChunks slice(Index first, Index length) const {
    return {list + first, length, type, state_type};
  }
};

/// What the passes of one step share.
struct StepContext {
  StepClock* clock = nullptr;
  bool starts_step = true;             ///< this pass advances the clock first
  const double* grad_scale = nullptr;  ///< in device memory: what gradients are multiplied by
};

/// One fused pass of an element-wise rule, over `tensors` or else over `chunks`.
struct Update {
  UpdateRule rule;
  Hyperparameters hyperparameters;
  UpdateTensors tensors;
  TensorChunks chunks{};
  StepContext step{};
  LaneFactors lanes{};

  [[nodiscard]] Storage type() const { return chunks.count > 0 ? chunks.type : tensors.type; }
  [[nodiscard]] Storage state_type() const {
    return chunks.count > 0 ? chunks.state_type : tensors.state_type;
  }
};

/// A matrix optimizer's first pass. It advances the momentum in each chunk's first state, writes
/// the direction, and sums its squares on the way. The direction is fp32, or bf16 on a GPU.
struct MomentumPass {
  Hyperparameters hyperparameters;
  TensorChunks chunks;
  StepContext step{};
  double* squares = nullptr;  ///< one for each chunk
};

}  // namespace muonbench
