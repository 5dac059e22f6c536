#pragma once

#include "harness/coeffs/optimise.hpp"

namespace muonbench::coeffs {

/// What a fit minimises: the mean expected polar error, raised steeply where a protected kind of
/// layer does worse than under the rival.
class FitObjective {
 public:
  explicit FitObjective(const FitProblem& problem);

  [[nodiscard]] double operator()(const Schedule& schedule) const;
  /// Samples of the problem's spectra, which are what is scored.
  [[nodiscard]] const std::vector<reference::Spectrum>& spectra() const { return spectra_; }

 private:
  struct Ceiling {
    std::vector<std::size_t> members;  ///< places in `spectra_`
    double total_error = 0;
  };

  [[nodiscard]] std::vector<double> errors_of(const Schedule& schedule) const;

  Precision precision_;
  Arithmetic arithmetic_;
  std::vector<reference::Spectrum> spectra_;
  std::vector<Ceiling> ceilings_;
};

}  // namespace muonbench::coeffs
