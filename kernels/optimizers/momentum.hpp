#pragma once

#include "kernels/optimizers/step_clock.hpp"

namespace muonbench {

/// The momentum of SGD and of Muon, on one element.
class Momentum {
 public:
  MUONBENCH_HOST_DEVICE Momentum(const Hyperparameters& h, const StepClock& clock)
      : mu_(static_cast<float>(h.momentum)),
        share_(static_cast<float>(h.momentum_form == MomentumForm::sum ? 1 : 1 - h.momentum)),
        coupled_decay_(static_cast<float>(h.decay == Decay::coupled ? h.weight_decay : 0)),
        nesterov_(h.nesterov),
        of_momentum_(mu_) {
    const auto t = static_cast<double>(clock.step);
    if (h.nesterov_form == NesterovForm::optax) {
      of_momentum_ = static_cast<float>(h.momentum / (1 - std::pow(h.momentum, t + 1)));
      of_fresh_ = static_cast<float>(1 / (1 - std::pow(h.momentum, t)));
    } else if (h.nesterov_form == NesterovForm::heavyball) {
      of_momentum_ = 1;
      of_fresh_ = 1 / share_;
    }
  }

  [[nodiscard]] MUONBENCH_HOST_DEVICE bool reads_parameters() const { return coupled_decay_ != 0; }

  // m <- mu m + share g. It gives the direction: m, or with Nesterov a mix of m and share g.
  MUONBENCH_HOST_DEVICE float operator()(float p, float g, float& m) const {
    const float fresh = share_ * (g + coupled_decay_ * p);
    m = mu_ * m + fresh;
    return nesterov_ ? of_momentum_ * m + of_fresh_ * fresh : m;
  }

 private:
  float mu_, share_, coupled_decay_;
  bool nesterov_;
  float of_momentum_;
  float of_fresh_ = 1;
};

}  // namespace muonbench
