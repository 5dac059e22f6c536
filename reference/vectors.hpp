#pragma once

#include <vector>

namespace muonbench::reference {

/// a - times * b.
inline std::vector<double> minus(std::vector<double> a, const std::vector<double>& b,
                                 double times = 1) {
  for (std::size_t i = 0; i < a.size(); ++i) a[i] -= times * b[i];
  return a;
}

}  // namespace muonbench::reference
