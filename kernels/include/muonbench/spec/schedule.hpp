#pragma once

#include <vector>

namespace muonbench {

/// One Newton-Schulz step, which moves each singular value s to as + bs^3 + cs^5.
struct Coefficients {
  double a = 0;
  double b = 0;
  double c = 0;

  friend constexpr bool operator==(const Coefficients&, const Coefficients&) = default;
};

/// The coefficients of every step, in order.
using Schedule = std::vector<Coefficients>;

}  // namespace muonbench
