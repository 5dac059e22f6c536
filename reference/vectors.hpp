#pragma once

#include <vector>

#include "reference/matrix.hpp"

namespace muonbench::reference {

/// a - times * b.
inline std::vector<double> minus(std::vector<double> a, const std::vector<double>& b,
                                 double times = 1) {
  for (std::size_t i = 0; i < a.size(); ++i) a[i] -= times * b[i];
  return a;
}

/// Zeros stay zeros.
inline void set_norm(std::span<double> values, double wanted) {
  const double size = norm(values);
  if (size == 0) return;
  for (double& value : values) value *= wanted / size;
}

}  // namespace muonbench::reference
