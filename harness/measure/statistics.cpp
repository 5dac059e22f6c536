#include "harness/measure/statistics.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace muonbench {

Summary summarise(std::vector<double> samples) {
  std::ranges::sort(samples);
  const auto quantile = [&](double share) {
    const double position = share * static_cast<double>(samples.size() - 1);
    const auto below = static_cast<std::size_t>(position);
    return std::lerp(samples[below], samples[std::min(below + 1, samples.size() - 1)],
                     position - std::floor(position));
  };
  Summary summary{quantile(0.5), samples.front(), quantile(0.25), quantile(0.75)};
  // For normal noise, sigma is the quartiles' distance / 1.349 and a median's error 1.253 sigma /
  // sqrt(n).
  summary.relative_error = 1.253 / 1.349 * (summary.q3 - summary.q1) / summary.median /
                           std::sqrt(static_cast<double>(samples.size()));
  return summary;
}

double mean_of(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

bool is_noisy(const std::vector<double>& samples) {
  return samples.size() < least_samples || summarise(samples).relative_error > 0.02;
}

double lowest_decile(std::vector<double> samples) {
  const auto decile = samples.begin() + std::ssize(samples) / 10;
  std::ranges::nth_element(samples, decile);
  return *decile;
}

std::vector<std::size_t> calm_samples(const std::vector<double>& yardstick_ms) {
  const double limit = calm_spread * lowest_decile(yardstick_ms);
  std::vector<std::size_t> calm;
  for (std::size_t i = 0; i < yardstick_ms.size(); ++i) {
    const auto first = yardstick_ms.begin() + (i - std::min<std::size_t>(i, 2));
    const auto last = yardstick_ms.begin() + std::min(i + 2, yardstick_ms.size());
    if (*std::max_element(first, last) <= limit) calm.push_back(i);
  }
  return calm;
}

}  // namespace muonbench
