#include "harness/coeffs/standing.hpp"

#include <cmath>
#include <numeric>

#include <fmt/core.h>

#include "harness/coeffs/kernel_run.hpp"
#include "harness/support/interrupt.hpp"
#include "kernels/support/text.hpp"
#include "reference/matrix_truth.hpp"
#include "reference/schedule_analysis.hpp"
#include "reference/spectrum.hpp"

namespace muonbench::coeffs {
namespace {

// A symmetric product counts as the one triangle that it needs.
double flops_of(const NewtonSchulzSpec& spec) {
  const reference::Program program = reference::program_for(spec);
  const auto side = static_cast<double>(program.side);
  const auto length = static_cast<double>(program.length);
  double flops = spec.normalisation.norm == Norm::aol ? side * side * length : 0;
  for (const reference::Instruction& op : program.instructions) {
    if (!op.right) continue;
    flops += (op.symmetric ? 1 : 2) * side * (op.out == reference::Slot::x ? length : side) *
             static_cast<double>(op.depth);
  }
  return flops * static_cast<double>(spec.shape.batch);
}

bool computes_the_same(const NewtonSchulzSpec& a, const NewtonSchulzSpec& b) {
  return a.schedule == b.schedule && a.precision == b.precision && a.variant == b.variant &&
         a.normalisation == b.normalisation;
}

void note_blow_up(Standing& standing, const SampledMatrix& matrix, const std::string& arithmetic) {
  if (standing.instability.empty())
    standing.instability = fmt::format("{} blows up in {}", in_quotes(matrix.name()), arithmetic);
}

Score estimate_one(Standing& standing, const Sample& sample, std::size_t position) {
  const SampledMatrix& matrix = sample.matrices[position];
  const reference::Spectrum& spectrum = matrix.spectra.at(standing.choice.norm());
  const NewtonSchulzSpec spec = standing.spec_for(sample, position);
  const std::vector<double> exact = reference::apply(spec.schedule, spectrum.values);
  const auto blows_up = [&](double f) {
    return reference::is_blown_up(f, spectrum.values.front());
  };
  if (std::ranges::any_of(exact, blows_up)) {
    note_blow_up(standing, matrix, "exact arithmetic");
  } else if (std::ranges::min(std::span(exact).first(matrix.rank)) < 0) {
    standing.reverses_sign = true;
  }
  return {reference::method_error(exact, matrix.rank),
          expected_polar_error(spectrum, spec.schedule, spec.precision)};
}

// Infinite if the result blew up.
double run_and_measure(Device& device, const NewtonSchulzSpec& spec, const SampledMatrix& matrix,
                       reference::MatrixTruth& truth) {
  const std::vector<float> result = orthogonalise(device, spec, truth.entries());
  const double largest =
      reference::largest_singular_value(result, spec.shape.rows, spec.shape.cols);
  return reference::is_blown_up(largest, matrix.spectra.at(spec.normalisation.norm).values.front())
             ? HUGE_VAL
             : truth.polar_error(result);
}

}  // namespace

NewtonSchulzSpec Standing::spec_for(const Sample& sample, std::size_t matrix) const {
  Case c = choice;
  if (!sets.empty()) c.recurrence().coeffs = sets[matrix];
  return spec_on(c, sample.matrices[matrix].shape());
}

bool Standing::is_measured() const {
  return std::ranges::any_of(scores, [](const Score& s) { return s.measured.has_value(); });
}

std::vector<std::string> Standing::warnings() const {
  std::vector<std::string> words;
  if (!instability.empty()) words.emplace_back("unstable");
  if (reverses_sign) words.emplace_back("sign_reversed");
  return words;
}

// What the estimate leaves out is taken to be independent of it, and so to add in squares.
std::vector<double> Standing::polar_errors() const {
  double excess = 0;
  int count = 0;
  for (const Score& score : scores) {
    if (!score.measured) continue;
    excess += std::pow(*score.measured, 2) - std::pow(score.estimated, 2);
    ++count;
  }
  std::vector<double> errors;
  for (const Score& score : scores) {
    const double square = std::pow(score.estimated, 2) + excess / std::max(count, 1);
    errors.push_back(score.measured.value_or(square > 0 ? std::sqrt(square) : score.estimated));
  }
  return errors;
}

double Standing::mean_polar_error() const {
  const std::vector<double> errors = polar_errors();
  return std::accumulate(errors.begin(), errors.end(), 0.0) / static_cast<double>(errors.size());
}

double Standing::worst_polar_error() const { return std::ranges::max(polar_errors()); }

double Standing::mean(double Score::* error) const {
  double sum = 0;
  for (const Score& score : scores) sum += score.*error;
  return sum / static_cast<double>(scores.size());
}

void estimate(Standing& standing, const Sample& sample, Device& device) {
  const Case& choice = standing.choice;
  for (std::size_t i = 0; i < sample.matrices.size(); ++i)
    standing.scores.push_back(estimate_one(standing, sample, i));
  for (const Shape& shape : sample.population) standing.flops += flops_of(spec_on(choice, shape));

  standing.rank_one_blow_ups = rank_one_blow_ups(
      device, choice, choice.norm() == Norm::none ? sample.largest_value(Norm::none) : 1);
  if (standing.rank_one_blow_ups > 0 && standing.instability.empty()) {
    standing.instability = fmt::format("{} of {} matrices of rank 1 blow up",
                                       standing.rank_one_blow_ups, rank_one_trials);
  }
}

void measure_finalists(std::vector<Standing>& standings, const Sample& sample, Device& device,
                       const Observer& observer) {
  std::vector<Standing*> waiting;
  for (Standing& standing : standings) {
    if (standing.is_finalist && !standing.is_measured()) waiting.push_back(&standing);
  }
  std::size_t done = 0;
  for (std::size_t i = 0; i < sample.matrices.size(); ++i) {
    const SampledMatrix& matrix = sample.matrices[i];
    if (!matrix.is_checked || waiting.empty()) continue;
    const std::vector<float> entries = matrix.read();
    std::optional<reference::MatrixTruth> truth;
    std::vector<std::pair<NewtonSchulzSpec, double>> known;  // sets can share their first steps
    for (Standing* standing : waiting) {
      throw_if_interrupted();
      const Case& choice = standing->choice;
      observer(done++, waiting.size() * sample.checked(),
               fmt::format("{} x{} on {}", choice.coeffs().name, choice.steps(), matrix.name()));
      const NewtonSchulzSpec spec = standing->spec_for(sample, i);
      if (!truth)
        truth.emplace(entries, spec.shape.rows, spec.shape.cols, matrix.source->storage());
      const auto twin = std::ranges::find_if(
          known, [&](const auto& run) { return computes_the_same(run.first, spec); });
      const double error =
          twin != known.end() ? twin->second : run_and_measure(device, spec, matrix, *truth);
      known.emplace_back(spec, error);
      standing->scores[i].measured = error;
      if (std::isinf(error))
        note_blow_up(*standing, matrix, name_of(precision_names, choice.dtype));
    }
  }
}

}  // namespace muonbench::coeffs
