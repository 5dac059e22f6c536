#include "harness/coeffs/fit.hpp"

#include "harness/coeffs/optimise.hpp"

namespace muonbench::coeffs {
namespace {

constexpr std::size_t most_folds = 4;

double reach_of(const Case& choice, const Sample& sample) {
  if (choice.norm() == Norm::none) return sample.largest_value(Norm::none);
  return choice.norm() == Norm::aol ? 1 : 1 / choice.recurrence().normalisation.factor;
}

// The sample is in order of kind and depth, so each fold has other layers of every kind.
std::vector<const reference::Spectrum*> spectra_outside(const Sample& sample, Norm norm,
                                                        std::size_t fold, std::size_t folds) {
  std::vector<const reference::Spectrum*> spectra;
  for (std::size_t i = 0; i < sample.matrices.size(); ++i) {
    if (folds == 0 || i % folds != fold) spectra.push_back(&sample.matrices[i].spectra.at(norm));
  }
  return spectra;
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
  const auto found =
      std::ranges::find_if(ranking.standings, [](const Standing& s) { return !s.sets.empty(); });
  return found == ranking.standings.end() ? nullptr : &*found;
}

const Standing* Fit::best_rival() const {
  const auto found = std::ranges::find_if(ranking.standings, [&](const Standing& s) {
    return s.choice.recurrence().coeffs != set && s.sets.empty() && s.is_sound() && s.is_measured();
  });
  return found == ranking.standings.end() ? nullptr : &*found;
}

Fit fit(const std::vector<Case>& rivals, Degree degree, const Sample& sample,
        const RankingRules& rules, Device& device, const Observer& observer) {
  Case choice = rivals.front();
  FitProblem problem{spectra_outside(sample, choice.norm(), 0, 0), choice.dtype, choice.steps(),
                     degree, reach_of(choice, sample)};
  const std::size_t count = sample.matrices.size();
  const std::size_t folds = count > 1 ? std::min(count, most_folds) : 0;

  // The least margin is not enough for every dtype and variant.
  for (const double margin : {1.02, 1.05, 1.1}) {
    observer(0, 1 + folds, "fitting");
    problem.margin = margin;
    choice.recurrence().coeffs = fitted_set("fitted", problem);
    Standing trial{choice};
    estimate(trial, sample, device);
    if (trial.is_sound()) break;
  }
  Fit result{choice.recurrence().coeffs, problem.margin, folds};
  std::vector<Standing> entrants{{.choice = choice, .is_finalist = true}};

  std::vector<std::shared_ptr<const CoefficientSet>> sets;
  for (std::size_t fold = 0; fold < folds; ++fold) {
    observer(1 + fold, 1 + folds, "fitting without some matrices");
    problem.spectra = spectra_outside(sample, choice.norm(), fold, folds);
    sets.push_back(fitted_set("held_out", problem));
  }
  if (folds > 0) {
    choice.recurrence().coeffs = sets.front();
    Standing& held_out = entrants.emplace_back(Standing{.choice = choice, .is_finalist = true});
    for (std::size_t i = 0; i < count; ++i) held_out.sets.push_back(sets[i % folds]);
  }

  for (const Case& rival : rivals) entrants.push_back({rival});
  result.ranking = rank(std::move(entrants), sample, rules, device, observer);
  return result;
}

}  // namespace muonbench::coeffs
