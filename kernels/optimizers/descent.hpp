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
      : decay_(
            static_cast<float>(h.decay == Decay::coupled ? 1 : 1 - clock.lr(h) * h.weight_decay)),
        step_size_(static_cast<float>(clock.lr(h) * h.scale)) {}

  // p <- p(1 - lr wd) - lr scale d
  MUONBENCH_HOST_DEVICE void operator()(float& p, float direction, float& /*unused*/,
                                        float& /*unused*/) const {
    p = p * decay_ - step_size_ * direction;
  }

 private:
  float decay_, step_size_;
};

}  // namespace muonbench
