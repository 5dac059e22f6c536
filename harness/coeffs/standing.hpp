#pragma once

#include "harness/coeffs/sample.hpp"
#include "kernels/device.hpp"

namespace muonbench::coeffs {

/// The errors of one choice on one matrix.
struct Score {
  double method_error = 0;
  double estimated = 0;              ///< the polar error, from the singular values
  std::optional<double> measured{};  ///< the same, of the kernel's result
};

/// A polar error, or a summary of several.
struct PolarError {
  double value = 0;
  bool is_estimate = false;  ///< it is so if any that it depends on is
};

/// How one choice of set, steps, dtype, variant and normalisation does on a sample.
struct Standing {
  Case choice;
  /// If not empty, a set for each matrix, which takes the place of the choice's.
  std::vector<std::shared_ptr<const CoefficientSet>> sets{};
  Arithmetic arithmetic = Arithmetic::fused;

  std::vector<Score> scores{};  ///< for each matrix
  double flops = 0;             ///< of one call on every matrix of the input, sampled or not
  int rank_one_blow_ups = 0;
  std::string instability{};  ///< how it blew up, if it did
  bool reverses_sign = false;
  bool is_finalist = false;

  [[nodiscard]] NewtonSchulzSpec spec_for(const Sample& sample, std::size_t matrix) const;
  [[nodiscard]] bool is_sound() const { return instability.empty() && !reverses_sign; }
  /// It ran on the checked matrices, which may be only some of the sample.
  [[nodiscard]] bool is_measured() const { return measured_count() > 0; }
  /// It may be recommended.
  [[nodiscard]] bool is_proven() const { return is_sound() && is_measured(); }
  [[nodiscard]] std::size_t measured_count() const;
  [[nodiscard]] bool has_estimates() const { return measured_count() < scores.size(); }
  [[nodiscard]] std::vector<std::string> warnings() const;

  /// The best that is known for each matrix: the measurement, or else the estimate, corrected by
  /// how far it was off where there are both, but never to under the method's own error.
  [[nodiscard]] std::vector<double> polar_errors() const;
  [[nodiscard]] double mean_polar_error() const;
  [[nodiscard]] double worst_polar_error() const;
  [[nodiscard]] PolarError mean_of_kind(const Sample& sample, const std::string& kind) const;
  [[nodiscard]] double mean(double Score::* error) const;
};

/// Fills in all that needs no matrix of the sample: the estimates, the cost and the rank-1 test.
void estimate(Standing& standing, const Sample& sample, Device& device);

/// Runs the finalists that are not yet measured on the checked matrices, one matrix at a time.
void measure_finalists(std::vector<Standing>& standings, const Sample& sample, Device& device,
                       const Observer& observer);

}  // namespace muonbench::coeffs
