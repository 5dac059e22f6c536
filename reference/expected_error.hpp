#pragma once

#include <cstdint>
#include <vector>

#include "muonbench/spec/newton_schulz.hpp"

// The polar error of a result, rounding included, from the singular values of its input.

namespace muonbench::reference {

enum class Arithmetic : std::uint8_t {
  fused,    ///< a product and the sum that it joins are rounded once, as by addmm
  unfused,  ///< every operation is rounded, as in `a * X + B @ X`
};

/// The singular values of a normalised matrix, or a sample of them.
struct Spectrum {
  std::vector<double> values;
  std::vector<double> weights;  ///< how many each stands for
  std::vector<double> targets;  ///< the polar factor's: 1 within the rank, and then 0
  /// The share of noise that does harm: what falls on the directions of larger values does not.
  std::vector<double> exposures;
  Index length = 0;  ///< the matrix's long side

  Spectrum() = default;
  Spectrum(std::vector<double> descending, Index rank, Index long_side);
};

/// The polar error that a kernel is expected to have in `precision`; infinite if it blows up.
double expected_polar_error(const Spectrum& spectrum, const Schedule& schedule, Precision precision,
                            Arithmetic arithmetic);

}  // namespace muonbench::reference
