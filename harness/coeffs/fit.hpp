#pragma once

#include "harness/coeffs/design.hpp"
#include "harness/coeffs/ranking.hpp"

namespace muonbench::coeffs {

inline constexpr int most_fitted_steps = 16;

struct FitGoal {
  Degree degree = Degree::quintic;
  bool is_single = false;  ///< one triple for all steps
  /// Kinds of layer that are to do no worse than under the best rival: patterns, or "worst".
  std::vector<std::string> protect{};
};

struct Fit {
  std::shared_ptr<const CoefficientSet> set;  ///< fitted to the whole sample
  double margin = 0;
  double largest_output = 0;
  std::vector<std::string> protected_kinds{};
  std::size_t folds = 0;  ///< of the cross-validation; 0 for a single matrix
  Ranking ranking{};      ///< of the set, the held-out fits and the rivals

  [[nodiscard]] const Standing& fitted() const;
  /// Each matrix under a set that was fitted without it. Null for a single matrix.
  [[nodiscard]] const Standing* held_out() const;
  /// The best that is sound and was measured, or null.
  [[nodiscard]] const Standing* best_rival() const;
  [[nodiscard]] bool is_offered() const { return fitted().is_sound(); }
  /// Than the best rival, on that kind of layer.
  [[nodiscard]] bool is_worse(const std::string& kind) const;
  /// For the user: where an offered set does worse than the best rival, and was not meant to.
  [[nodiscard]] std::vector<std::string> shortfalls(const Sample& sample) const;
};

/// Fits a set to take the place of the one in `choice`, and checks it against `rivals`.
Fit fit(Case choice, const std::vector<Case>& rivals, const FitGoal& goal, const Sample& sample,
        const RankingRules& rules, Device& device, const Observer& observer);

}  // namespace muonbench::coeffs
