#pragma once

#include <optional>

#include "harness/judge/step_gradients.hpp"
#include "harness/judge/verdict.hpp"
#include "kernels/newton_schulz/pass.hpp"

namespace muonbench {

/// Judges any subject's results on one input. It decomposes each matrix once, when first needed.
class Judge {
 public:
  /// `input` must outlive this.
  Judge(const InputSource& source, const Input& input);

  Verdict operator()(const Case& c, const Outputs& outputs);
  /// For a run of our Newton-Schulz on `device`: the next verdict gets its error after each step.
  StepCallback measure_steps(Device& device, const NewtonSchulzSpec& spec);

  static constexpr Index most_elements_in_full = Index{1} << 25;
  /// All of a batch or a model up to that size, and above it the first, the last and a seeded one.
  /// Of another's result, the least typical of the rest is judged too.
  static std::vector<Index> matrices_to_verify(const Shape& shape, std::uint64_t seed,
                                               Index model_elements = 0);

 private:
  /// With a `looks_like` only if the result passes as that.
  Verdict judge_and_confirm(const Case& c, const Outputs& outputs);
  Verdict judge_result(const Case& c, const Outputs& outputs);
  reference::MatrixTruth& truth_of(std::size_t position);
  Verdict judge_one(const Case& c, const Outputs& outputs, std::size_t position);
  Verdict judge_outside_sample(const Case& c, const Outputs& outputs, Index matrix);
  [[nodiscard]] Index least_typical(const std::vector<float>& result) const;

  const Input* input_;
  Storage storage_;
  std::optional<StepGradients> gradients_;  ///< of the Muon case at hand
  std::vector<Index> matrices_;
  std::vector<std::optional<reference::MatrixTruth>> truths_;
  std::vector<std::vector<double>> step_errors_;  ///< for each of those
};

/// Fails a result that is rightly computed, but past one of the user's limits.
void apply_limits(const AccuracyLimits& limits, Verdict& verdict);

/// Makes a result that passed `useless` if its method points uphill, or does not orthogonalise.
void judge_method(Verdict& verdict);

}  // namespace muonbench
