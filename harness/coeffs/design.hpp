#pragma once

#include <cstdint>

#include "muonbench/spec/schedule.hpp"

namespace muonbench::coeffs {

enum class Degree : std::uint8_t { cubic = 3, quintic = 5 };

struct Design {
  double lower = 1e-3;  ///< the smallest singular value that should reach 1
  int steps = 5;
  double cushion = 0.02;  ///< no step is fitted below this share of its largest input
  double safety = 1.02;   ///< every step but the last takes inputs this many times too large
  Degree degree = Degree::quintic;
};

/// The Polar Express construction (Amsel, Persson, Musco and Gower): each step is the odd
/// polynomial nearest to 1 on the interval that the steps before it leave.
Schedule polar_express(const Design& design);

/// The step that gives gain * p(s / reach).
Coefficients rescaled(const Coefficients& p, double reach, double gain = 1);

}  // namespace muonbench::coeffs
