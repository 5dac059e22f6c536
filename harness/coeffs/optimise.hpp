#pragma once

#include "harness/coeffs/design.hpp"
#include "reference/expected_error.hpp"

namespace muonbench::coeffs {

/// A fitted f stays under this.
inline constexpr double largest_output = 1.2;

struct FitProblem {
  std::vector<const reference::Spectrum*> spectra;
  Precision precision = Precision::fp32;
  int steps = 5;
  Degree degree = Degree::quintic;
  double reach = 1;      ///< the largest singular value that normalisation can give
  double margin = 1.02;  ///< each step is positive and bounded up to this times its largest input
};

/// The schedule with the lowest mean expected polar error that was found. It always keeps the
/// constraints, and the same problem gives the same schedule.
Schedule optimise(const FitProblem& problem);

}  // namespace muonbench::coeffs
