#include "harness/coeffs/fit_objective.hpp"

#include <cmath>
#include <numbers>

#include "kernels/support/lists.hpp"

namespace muonbench::coeffs {
namespace {

using reference::Spectrum;

// `count` values, each moved by up to about 30%. A fit to the very values would put a ripple's
// crest on each of the few large ones, and other layers have theirs elsewhere.
Spectrum blurred(const Spectrum& spectrum, int count) {
  constexpr double blur = 0.3;
  const auto side = static_cast<double>(spectrum.values.size());
  const auto edge = [&](int i) { return side * std::pow(1.0 * i / count, 2); };  // fine at the top
  Spectrum sample;
  sample.length = spectrum.length;
  for (int i = 0; i < count; ++i) {
    const auto at = static_cast<std::size_t>((edge(i) + edge(i + 1)) / 2);
    const double shift = 2 * std::fmod(i * std::numbers::phi, 1) - 1;  // evenly spread in (-1, 1)
    sample.values.push_back(spectrum.values[at] * std::exp(blur * shift));
    sample.weights.push_back(edge(i + 1) - edge(i));
    sample.targets.push_back(spectrum.targets[at]);
    sample.exposures.push_back(spectrum.exposures[at]);
  }
  return sample;
}

double total_of(const std::vector<double>& errors, const std::vector<std::size_t>& members) {
  double total = 0;
  for (const std::size_t member : members) total += errors[member];
  return total;
}

}  // namespace

FitObjective::FitObjective(const FitProblem& problem)
    : precision_(problem.precision), arithmetic_(problem.arithmetic) {
  const int each = std::max(256, 4096 / static_cast<int>(problem.matrices.size()));
  for (const SampledMatrix* matrix : problem.matrices) {
    for (double& value :
         spectra_.emplace_back(blurred(matrix->spectra.at(problem.norm), each)).values)
      value = std::min(value, problem.reach);
  }
  for (const std::string& kind : problem.protected_kinds) {
    Ceiling ceiling;
    for (std::size_t i = 0; i < problem.matrices.size(); ++i) {
      if (problem.matrices[i]->kind == kind) ceiling.members.push_back(i);
    }
    ceiling.total_error = total_of(errors_of(problem.rival), ceiling.members);
    if (ceiling.total_error > 0) ceilings_.push_back(std::move(ceiling));
  }
}

std::vector<double> FitObjective::errors_of(const Schedule& schedule) const {
  return mapped(spectra_, [&](const Spectrum& spectrum) {
    return expected_polar_error(spectrum, schedule, precision_, arithmetic_);
  });
}

// A penalty and not a constraint, since a rival with less margin than a fit must keep can be out of
// reach. It starts 0.2% under the ceiling, and at the ceiling it costs as much as 4% of the mean.
double FitObjective::operator()(const Schedule& schedule) const {
  constexpr double onset = 0.998;
  constexpr double steepness = 1e4;
  const std::vector<double> errors = errors_of(schedule);
  double penalty = 0;
  for (const auto& [members, total_error] : ceilings_)
    penalty +=
        steepness * std::pow(std::max(0.0, total_of(errors, members) / total_error - onset), 2);
  return (1 + penalty) * std::accumulate(errors.begin(), errors.end(), 0.0) /
         static_cast<double>(errors.size());
}

}  // namespace muonbench::coeffs
