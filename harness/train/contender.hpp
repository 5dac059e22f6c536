#pragma once

#include "harness/sweep/case.hpp"
#include "muonbench/optimizer.hpp"

namespace muonbench::train {

struct Rates {
  double lr = 0;
  std::optional<double> fallback_lr{};  ///< only Muon has one
};

/// One optimizer with all its settings but the learning rate.
struct Contender {
  std::string name;  ///< its kernel, and what tells it from the others
  Case c;

  [[nodiscard]] Rates own_rates() const;
  [[nodiscard]] OptimizerSettings settings(const Rates& rates) const;
  /// The tensor as matrices, if Muon steps it.
  [[nodiscard]] std::optional<Shape> muon_shape(const ModelTensor& tensor) const;
};

/// The distinct optimizers of some sweeps, for a run of `iterations` steps on `model`. What the
/// user should know is added to the sweeps' notes.
std::vector<Contender> contenders_of(std::vector<Sweep>& sweeps, const Request& flags,
                                     const Model& model, int iterations);

}  // namespace muonbench::train
