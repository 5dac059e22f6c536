#pragma once

#include "kernels/optimizers/step_clock.hpp"

namespace muonbench {

/// The momentum of SGD and of Muon, on one element.
class Momentum {
 public:
  MUONBENCH_HOST_DEVICE Momentum(const Hyperparameters& h, const StepClock& /*clock*/)
      : mu_(static_cast<float>(h.momentum)),
        share_(static_cast<float>(h.momentum_form == MomentumForm::sum ? 1 : 1 - h.momentum)),
        coupled_decay_(static_cast<float>(h.decay == Decay::coupled ? h.weight_decay : 0)),
        nesterov_(h.nesterov) {}

  [[nodiscard]] MUONBENCH_HOST_DEVICE bool reads_parameters() const { return coupled_decay_ != 0; }

  // m <- mu m + share g. It gives the direction: m, or with Nesterov mu m + share g.
  MUONBENCH_HOST_DEVICE float operator()(float p, float g, float& m) const {
    const float fresh = share_ * (g + coupled_decay_ * p);
    m = mu_ * m + fresh;
    return nesterov_ ? mu_ * m + fresh : m;
  }

 private:
  float mu_, share_, coupled_decay_;
  bool nesterov_;
};

}  // namespace muonbench
