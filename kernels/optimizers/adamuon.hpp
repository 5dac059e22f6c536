#pragma once

#include "kernels/optimizers/descent.hpp"

namespace muonbench {

/// The end of a step of AdaMuon, in the form of NVIDIA's Emerging-Optimizers, on one element.
class AdaMuon : public DirectionRule {
 public:
  static constexpr int state_count = 1;

  MUONBENCH_HOST_DEVICE AdaMuon(const Hyperparameters& h, const StepClock& clock)
      : beta_(static_cast<float>(h.beta2)),
        share_(static_cast<float>(1 - h.beta2)),
        eps_(static_cast<float>(h.eps)),
        descend_(h, clock) {}

  // v <- b v + (1 - b) o^2, and the direction is o / (sqrt(v) + eps).
  MUONBENCH_HOST_DEVICE void operator()(float& p, float o, float& v, float& unused) const {
    v = beta_ * v + share_ * o * o;
    descend_(p, o / (std::sqrt(v) + eps_), unused, unused);
  }

 private:
  float beta_, share_, eps_;
  Descent descend_;
};

}  // namespace muonbench
