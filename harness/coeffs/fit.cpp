#include "harness/coeffs/fit.hpp"

#include <map>
#include <set>

#include "harness/coeffs/optimise.hpp"
#include "harness/inputs/models/routing.hpp"
#include "kernels/support/errors.hpp"
#include "kernels/support/lists.hpp"
#include "kernels/support/text.hpp"

namespace muonbench::coeffs {
namespace {

constexpr std::size_t most_folds = 4;

double reach_of(const Normalisation& rule, const Sample& sample) {
  return rule.norm == Norm::none ? sample.largest_value(rule) : 1 / norm_factor_of(rule);
}

// A number for each matrix, which it shares with the same layer in other checkpoints: a layer that
// is held out must be unseen in them all. The sample is in order of kind and depth, so dealing the
// numbers out in turn gives each fold other layers of every kind.
std::vector<std::size_t> layer_numbers(const Sample& sample) {
  std::map<std::string, std::size_t> numbers;
  return mapped(sample.matrices, [&](const SampledMatrix& matrix) {
    return numbers.try_emplace(matrix.name(), numbers.size()).first->second;
  });
}

std::string worst_kind(const Standing& standing, const Sample& sample) {
  return std::ranges::max(sample.kinds(), {},
                          [&](const std::string& kind) { return standing.mean_on({kind}).value; });
}

std::vector<std::string> kinds_named(const std::vector<std::string>& patterns,
                                     const Standing& rival, const Sample& sample) {
  std::set<std::string> kinds;
  for (const std::string& pattern : patterns) {
    std::set<std::string> named;
    if (pattern == "worst") named.insert(worst_kind(rival, sample));
    for (const SampledMatrix& matrix : sample.matrices) {
      if (name_matches(pattern, matrix.kind) || name_matches(pattern, matrix.name()))
        named.insert(matrix.kind);
    }
    if (named.empty()) {
      throw InputError(
          "--protect {} matches no kind of layer in the sample, which has {}", in_quotes(pattern),
          in_quotes(sample.kinds().front()) + (sample.kinds().size() > 1 ? " and others" : ""));
    }
    kinds.merge(named);
  }
  return {kinds.begin(), kinds.end()};
}

std::shared_ptr<const CoefficientSet> fitted_set(const char* name, const FitProblem& problem) {
  return std::make_shared<const CoefficientSet>(CoefficientSet{name, optimise(problem)});
}

}  // namespace

const Standing& Fit::fitted() const {
  return *std::ranges::find(ranking.standings, set,
                            [](const Standing& s) { return s.choice.recurrence().coeffs; });
}

const Standing* Fit::held_out() const {
  return first_where(ranking.standings, [](const Standing& s) { return !s.sets.empty(); });
}

const Standing* Fit::best_rival() const {
  return first_where(ranking.standings, [&](const Standing& s) {
    return s.choice.recurrence().coeffs != set && s.sets.empty() && s.is_proven();
  });
}

bool Fit::is_worse(const std::string& kind) const {
  const Standing* rival = best_rival();
  return rival != nullptr && fitted().mean_on({kind}).value > rival->mean_on({kind}).value;
}

std::vector<std::string> Fit::shortfalls(const Sample& sample) const {
  const Standing* rival = best_rival();
  if (rival == nullptr) return {};
  const std::string& name = rival->choice.coeffs().name;
  std::vector<std::string> notes;
  if (rival->mean_polar_error() <= fitted().mean_polar_error())
    notes.push_back(fmt::format("the fit does not improve on {} here", name));
  for (const std::string& kind : protected_kinds) {
    if (is_worse(kind))
      notes.push_back(
          fmt::format("the fit could not protect {}: {} has a lower error on it", kind, name));
  }
  const std::string worst = worst_kind(*rival, sample);
  if (notes.empty() && is_worse(worst)) {
    notes.push_back(
        fmt::format("the worst kind of layer, {}, has a lower error with {}; --protect worst tries "
                    "to prevent that",
                    worst, name));
  }
  return notes;
}

Fit fit(Case choice, const std::vector<Case>& rivals, const FitGoal& goal, const Sample& sample,
        const RankingRules& rules, Device& device, const Observer& observer) {
  const Normalisation rule = choice.recurrence().normalisation;
  FitProblem problem{.matrices = mapped(sample.matrices, [](const auto& one) { return &one; }),
                     .normalisation = rule,
                     .precision = choice.dtype,
                     .arithmetic = rules.trainer.arithmetic,
                     .steps = choice.steps(),
                     .degree = goal.degree,
                     .is_single = goal.is_single,
                     .reach = reach_of(rule, sample)};
  std::vector<Standing> entrants(rivals.begin(), rivals.end());
  Ranking before;
  if (!goal.protect.empty()) {
    before = rank(entrants, sample, rules, device, observer);
    const std::vector<const Standing*> best = before.best_at_each_step_count(choice.dtype);
    if (best.empty())
      throw std::runtime_error("--protect needs a stable set to compare with, and there is none");
    problem.rival = best.front();
    problem.protected_kinds = kinds_named(goal.protect, *best.front(), sample);
  }
  const std::vector<std::size_t> layers = layer_numbers(sample);
  const std::size_t count = std::ranges::max(layers) + 1;
  const std::size_t folds = count > 1 ? std::min(count, most_folds) : 0;

  // The least margin is not enough for every dtype and variant.
  for (const double margin : {1.02, 1.05, 1.1}) {
    observer(0, 1 + folds, "fitting");
    problem.margin = margin;
    choice.recurrence().coeffs = fitted_set("fitted", problem);
    Standing trial{.choice = choice, .trainer = rules.trainer};
    estimate(trial, sample, device);
    if (trial.is_sound()) break;
  }
  Fit result{choice.recurrence().coeffs, problem.margin,
             goal.is_single ? largest_single_output : largest_output, problem.protected_kinds,
             folds};
  entrants.insert(entrants.begin(), {.choice = choice, .is_finalist = true});

  std::vector<std::shared_ptr<const CoefficientSet>> sets;
  for (std::size_t fold = 0; fold < folds; ++fold) {
    observer(1 + fold, 1 + folds, "fitting without some matrices");
    problem.matrices = pointers_to(sample.matrices, [&](const SampledMatrix& matrix) {
      return layers[&matrix - sample.matrices.data()] % folds != fold;
    });
    sets.push_back(fitted_set("held_out", problem));
  }
  if (folds > 0) {
    choice.recurrence().coeffs = sets.front();
    Standing& held_out =
        *entrants.insert(entrants.begin() + 1, {.choice = choice, .is_finalist = true});
    for (const std::size_t layer : layers) held_out.sets.push_back(sets[layer % folds]);
  }

  result.ranking = rank(std::move(entrants), sample, rules, device, observer);
  return result;
}

}  // namespace muonbench::coeffs
