#pragma once

#include "reference/matrix_truth.hpp"
#include "reference/product_arithmetic.hpp"

namespace muonbench::reference {

struct RoundingStyle {
  int coarseness = 1;        ///< a power of two that multiplies every rounding
  bool unfused = false;      ///< the norm, and each product and term of a sum, are rounded too
  bool scales_last = false;  ///< unfused as c * (A @ A), and not as (c * A) @ A
  const ProductArithmetic* products = nullptr;  ///< of a device, if they are not the dtype's usual
};

/// Runs the exact result's program as a right kernel would: fp32 sums, and a rounding for each
/// stored matrix. The input is first disturbed by less than one rounding, so each `seed` gives
/// another of the results that a right kernel could have. It shows where the errors fall.
Matrix emulate(const ExactResult& exact, int seed, RoundingStyle style = {});

}  // namespace muonbench::reference
