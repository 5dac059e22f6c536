#include "reference/expected_error.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "reference/matrix.hpp"
#include "reference/rounding.hpp"

namespace muonbench::reference {

Spectrum::Spectrum(std::vector<double> descending, Index rank, Index long_side)
    : values(std::move(descending)),
      weights(values.size(), 1),
      targets(values.size()),
      length(long_side) {
  std::fill_n(targets.begin(), rank, 1);
  for (Index i = 0; i < std::ssize(values); ++i)
    exposures.push_back(1 - static_cast<double>(std::min(i, rank)) / static_cast<double>(length));
}

// Each row of U^T X has a part along its own singular vector, and rounding noise across it, which
// every stored X adds to. A step scales both by p(t) / t, where t is the row's length. So noise
// that is lifted saturates as it really does, which a first-order model cannot show.
// Unfused, aX and BX are rounded too. They are several times larger than X, their sum.
double expected_polar_error(const Spectrum& spectrum, const Schedule& schedule, Precision precision,
                            Arithmetic arithmetic) {
  const std::vector<double>& weights = spectrum.weights;
  const double side = std::accumulate(weights.begin(), weights.end(), 0.0);
  const double relative = rounding_variance * std::pow(unit_roundoff(precision), 2) / side;
  const double relative_of_terms =
      arithmetic == Arithmetic::fused
          ? 0
          : rounding_variance * std::pow(format_of(storage_of(precision)).unit_roundoff, 2) / side;
  const double subnormal = static_cast<double>(spectrum.length) *
                           std::pow(format_of(storage_of(precision)).smallest_spacing, 2) / 12;

  std::vector<double> along = spectrum.values;
  std::vector<double> across(along.size());  // squared
  double size = 0;                           // |X|_F^2
#pragma omp simd reduction(+ : size)
  for (std::size_t i = 0; i < along.size(); ++i) size += weights[i] * along[i] * along[i];
  double terms = 0;  // |aX|^2 + |BX|^2 of the last step
  const auto noise_now = [&] { return relative * size + relative_of_terms * terms + subnormal; };
  for (const Coefficients& step : schedule) {
    const double noise = noise_now();
    size = 0;
    terms = 0;
#pragma omp simd reduction(+ : size, terms)
    for (std::size_t i = 0; i < along.size(); ++i) {
      across[i] += noise * spectrum.exposures[i];
      const double square = along[i] * along[i] + across[i];
      const double gain = step.a + square * (step.b + step.c * square);
      along[i] *= gain;
      across[i] *= gain * gain;
      size += weights[i] * square * gain * gain;
      terms += weights[i] * square * (step.a * step.a + (gain - step.a) * (gain - step.a));
    }
  }

  double sum = noise_now() * side;
#pragma omp simd reduction(+ : sum)
  for (std::size_t i = 0; i < along.size(); ++i) {
    const double miss = along[i] - spectrum.targets[i];
    sum += weights[i] * (miss * miss + across[i]);
  }
  return std::isfinite(sum) ? std::sqrt(sum / dot(weights, spectrum.targets)) : HUGE_VAL;
}

}  // namespace muonbench::reference
