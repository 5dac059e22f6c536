#include "harness/train/search.hpp"

#include <cmath>

namespace muonbench::train {

std::optional<std::int64_t> Attempt::diverged_at() const {
  std::optional<std::int64_t> first;
  for (const Run& run : runs) {
    if (run.diverged_at && (!first || *run.diverged_at < *first)) first = run.diverged_at;
  }
  return first;
}

std::vector<Fit> Attempt::mean_curve() const {
  const auto seeds = static_cast<double>(runs.size());
  std::vector<Fit> mean(runs.front().curve.size());
  for (const Run& run : runs) {
    mean.resize(std::min(mean.size(), run.curve.size()));
    for (std::size_t i = 0; i < mean.size(); ++i) {
      mean[i].loss += run.curve[i].loss / seeds;
      mean[i].accuracy += run.curve[i].accuracy / seeds;
    }
  }
  return mean;
}

std::optional<double> Attempt::spread() const {
  if (runs.size() < 2 || diverged_at()) return std::nullopt;
  const double mean = mean_curve().back().loss;
  double squares = 0;
  for (const Run& run : runs) squares += std::pow(run.curve.back().loss - mean, 2);
  return std::sqrt(squares / static_cast<double>(runs.size() - 1));
}

const Attempt* Search::best() const {
  const auto last_loss = [](const Attempt& attempt) { return attempt.mean_curve().back().loss; };
  const Attempt* found = nullptr;
  for (const Attempt& attempt : attempts) {
    if (!attempt.diverged_at() && (found == nullptr || last_loss(attempt) < last_loss(*found)))
      found = &attempt;
  }
  return found;
}

bool Search::ends_on_edge() const {
  return attempts.size() > 1 && (best() == &attempts.front() || best() == &attempts.back());
}

std::vector<Rates> rates_to_try(const Contender& contender, const std::vector<double>& grid,
                                bool fixed_fallback) {
  return mapped(grid, [&, own = contender.own_rates()](double lr) {
    Rates rates{lr, own.fallback_lr};
    if (rates.fallback_lr && !fixed_fallback && own.lr > 0) *rates.fallback_lr *= lr / own.lr;
    return rates;
  });
}

}  // namespace muonbench::train
