#pragma once

#include <functional>
#include <optional>

#include "muonbench/spec/hyperparameters.hpp"
#include "reference/emulation.hpp"
#include "reference/optimizers.hpp"

namespace muonbench::reference {

struct MuonModel {
  NewtonSchulzSpec newton_schulz;
  Hyperparameters hyperparameters;
  Storage state_type = Storage::fp32;
  Rescale rescale = nullptr;
};

/// Where one matrix's Muon steps lead: p = kept * p0 - lr * scale * direction. Matrices are in
/// their wide orientation.
struct MuonPath {
  Matrix direction;  ///< the orthogonalised momenta, each times its share of lr and the decay that
                     ///< it has met
  double kept = 1;
  Matrix momentum;
  double summed_error = 0;   ///< of `direction`, if the steps' predicted errors all line up
  double typical_error = 0;  ///< and if they are independent
  double typical_size = 0;   ///< of `direction`, if the steps are independent and do not cancel
  double gain_limit = 0;     ///< the largest of the steps'
  bool blows_up = false;
  bool state_underflows = false;
  double worst_prediction = 0;

  [[nodiscard]] Matrix parameters(const Matrix& start, const Hyperparameters& h) const;
};

struct MuonOptions {
  /// With one, the momentum and Newton-Schulz are rounded as a right kernel's might be, and not
  /// exact.
  std::optional<int> emulation_seed{};
  RoundingStyle style{};
  /// Sees the Newton-Schulz of each step, counting from 1.
  std::function<void(int step, MatrixTruth& truth, const ExactResult& exact)> observe{};
};

/// It ends early, at the step that blows up.
MuonPath follow_muon(const MuonModel& model, const Matrix& start,
                     std::span<const std::vector<float>> gradients,
                     const MuonOptions& options = {});

}  // namespace muonbench::reference
