#pragma once

#include "kernels/optimizers/descent.hpp"
#include "kernels/optimizers/momentum.hpp"

namespace muonbench {

/// One step of SGD with momentum on one element.
class Sgd {
 public:
  static constexpr int state_count = 1;

  MUONBENCH_HOST_DEVICE Sgd(const Hyperparameters& h, const StepClock& clock)
      : momentum_(h, clock), descend_(h, clock) {}

  MUONBENCH_HOST_DEVICE void operator()(float& p, float g, float& m, float& unused) const {
    descend_(p, momentum_(p, g, m), unused, unused);
  }

 private:
  Momentum momentum_;
  Descent descend_;
};

}  // namespace muonbench
