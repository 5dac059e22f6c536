#pragma once

#include "reference/matrix_truth.hpp"
#include "reference/rounding.hpp"

// The response of a kernel is what it does to each singular value: diag(U^T O V), against f(s).
// Independent rounding averages out of it, and a slip in a coefficient or in the norm does not. So
// the coefficients and the norm are fitted to it, and held against what rounding can move them by.

namespace muonbench::reference {

struct ResponseFit {
  /// How far the fitted numbers are from the given ones, in units of what rounding moves each by,
  /// over the most that rounding explains. Above 1, something is off.
  double shift = 0;
  /// What no such numbers explain, over the most that rounding does.
  double misfit = 0;

  [[nodiscard]] bool holds() const { return shift <= 1 && misfit <= 1; }
};

/// For a direct recurrence on matrices that are stored in `format`. `response` has the first
/// values.
ResponseFit fit_response(const ExactResult& exact, std::span<const double> response,
                         const Schedule& schedule, const Format& format);

}  // namespace muonbench::reference
