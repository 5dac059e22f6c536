#pragma once

#include "kernels/optimizers/step_clock.hpp"

namespace muonbench {

/// The base of a rule that ends a matrix optimizer's step: it reads a direction, not a gradient.
struct DirectionRule {};

/// The end of a step of SGD or Muon.
class Descent : public DirectionRule {
 public:
  static constexpr int state_count = 0;

  MUONBENCH_HOST_DEVICE Descent(const Hyperparameters& h, const StepClock& clock)
      : kept_(static_cast<float>(1 - decay_rate(h, clock))),
        kept_if_opposed_(h.decay == Decay::cautious ? 1 : kept_),
        step_size_(static_cast<float>(clock.lr(h) * h.scale)) {}

  // p <- p(1 - lr wd) - lr scale d
  MUONBENCH_HOST_DEVICE void operator()(float& p, float direction, float& /*unused*/,
                                        float& /*unused*/) const {
    p = p * (direction * p < 0 ? kept_if_opposed_ : kept_) - step_size_ * direction;
  }

 private:
  MUONBENCH_HOST_DEVICE static double decay_rate(const Hyperparameters& h, const StepClock& clock) {
    if (h.decay == Decay::coupled) return 0;
    return (h.decay == Decay::independent ? 1 : clock.lr(h)) * h.weight_decay *
           (h.scale_decay ? h.scale : 1);
  }

  float kept_, kept_if_opposed_, step_size_;
};

}  // namespace muonbench
