#pragma once

#include <cmath>
#include <numbers>

#include "muonbench/spec/hyperparameters.hpp"

namespace muonbench::reference {

/// The share of the learning rate that step t has, counting from 1.
inline double lr_share(const LrSchedule& s, Index t) {
  const auto ratio = [](Index a, Index b) {
    return static_cast<double>(a) / static_cast<double>(b);
  };
  if (t <= s.warmup_steps) return ratio(t, s.warmup_steps);
  if (s.total_steps <= s.warmup_steps) return 1;
  if (t >= s.total_steps) return s.final_fraction;
  const double angle = std::numbers::pi * ratio(t - s.warmup_steps, s.total_steps - s.warmup_steps);
  return s.final_fraction + (1 - s.final_fraction) * (1 + std::cos(angle)) / 2;
}

/// The share of a parameter that a step of Muon takes away for each unit of weight decay, where the
/// step has `share` of the learning rate.
inline double decay_per_unit(const Hyperparameters& h, double share = 1) {
  if (h.decay == Decay::coupled) return 0;
  return (h.decay == Decay::independent ? 1 : h.lr * share) * (h.scale_decay ? h.scale : 1);
}

/// What a step's mean gradient is multiplied by, given its global norm.
inline double clip_factor(const GradientRule& rule, double norm) {
  return rule.clip_norm > 0 && norm > rule.clip_norm ? rule.clip_norm / norm : 1;
}

}  // namespace muonbench::reference
