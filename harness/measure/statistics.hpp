#pragma once

#include <vector>

namespace muonbench {

struct Summary {
  double median = 0;
  double min = 0;
  double q1 = 0;
  double q3 = 0;
  /// The standard error of the median as a share of it, from the quartiles.
  double relative_error = 0;
};

/// Of at least one sample. Quantiles interpolate linearly, as NumPy's do.
Summary summarise(std::vector<double> samples);

double mean_of(const std::vector<double>& values);

/// Fewer say nothing of their own spread.
inline constexpr std::size_t least_samples = 3;

/// Their median is not known to 2%.
bool is_noisy(const std::vector<double>& samples);

/// Undisturbed timings stay within this factor of their lowest decile, even as the machine's own
/// speed wanders. A lost time slice at least doubles a short one.
inline constexpr double calm_spread = 1.5;

/// Of at least one sample.
double lowest_decile(std::vector<double> samples);

/// The positions of the samples that no other work disturbed, to judge by the two timings of the
/// yardstick before each and the two after it. There must be at least one timing.
std::vector<std::size_t> calm_samples(const std::vector<double>& yardstick_ms);

}  // namespace muonbench
