#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/host_device.hpp"
#include "muonbench/spec/hyperparameters.hpp"

namespace muonbench {

/// The scalars that change from step to step. They live in device memory, because a recorded
/// graph freezes whatever it is handed by value.
struct StepClock {
  std::int64_t step = 0;  ///< 1 during the first update
  double lr_factor = 1;   ///< for a caller who has a schedule of their own

  [[nodiscard]] MUONBENCH_HOST_DEVICE double lr(const Hyperparameters& h) const {
    constexpr double pi = 3.141592653589793;  // NOLINT(modernize-use-std-numbers): not on a GPU
    const auto t = static_cast<double>(step);
    const auto warmup = static_cast<double>(h.schedule.warmup_steps);
    const auto total = static_cast<double>(h.schedule.total_steps);
    const double peak = h.lr * lr_factor;
    if (t < warmup) return peak * t / warmup;
    if (total <= warmup) return peak;
    const double fallen = (1 - std::cos(pi * std::fmin(1.0, (t - warmup) / (total - warmup)))) / 2;
    return peak * (1 - fallen * (1 - h.schedule.final_fraction));
  }
};

}  // namespace muonbench
