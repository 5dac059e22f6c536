#pragma once

#include "harness/coeffs/standing.hpp"

namespace muonbench::coeffs {

inline constexpr auto arithmetic_names = std::to_array<Named<Arithmetic>>(
    {{"fused", Arithmetic::fused}, {"unfused", Arithmetic::unfused}});

struct RankingRules {
  std::size_t finalists = 2;  ///< for each step count, dtype, variant and normalisation
  std::optional<double> max_polar_error{};  ///< of the worst matrix, as in a run
  Arithmetic arithmetic = Arithmetic::fused;
};

/// Only what is sound and was measured is ever recommended.
struct Ranking {
  RankingRules rules;
  std::vector<Standing> standings;  ///< by dtype, then steps, then mean polar error

  [[nodiscard]] std::vector<Precision> dtypes() const;
  [[nodiscard]] std::vector<const Standing*> proven_in(Precision dtype) const;
  [[nodiscard]] std::vector<const Standing*> best_at_each_step_count(Precision dtype) const;
  /// Null if there is no limit, or nothing meets it.
  [[nodiscard]] const Standing* cheapest_within_limit(Precision dtype) const;
  [[nodiscard]] bool has_recommendation(Precision dtype) const;
};

/// Estimates every entrant from the singular values, and runs the finalists. An entrant that is a
/// finalist already is run too, and takes no other's place.
Ranking rank(std::vector<Standing> entrants, const Sample& sample, const RankingRules& rules,
             Device& device, const Observer& observer);

}  // namespace muonbench::coeffs
