#pragma once

#include <cmath>
#include <cstdint>

#include "muonbench/spec/newton_schulz.hpp"
#include "muonbench/spec/shape.hpp"

namespace muonbench {

/// How a weight is stored. PyTorch's has a row for each output, and JAX's a column.
enum class Weights : std::uint8_t { out_in, in_out };

/// A stored shape as out x in, or the other way round.
constexpr Shape as_out_in(const Shape& shape, Weights weights) {
  return weights == Weights::out_in ? shape : Shape{shape.batch, shape.cols, shape.rows};
}

/// What Muon multiplies an orthogonalised `out` x `in` matrix by.
enum class ScaleRule : std::uint8_t {
  shape_scaling,    ///< sqrt(max(1, out / in))
  spectral,         ///< sqrt(max(out, in))
  unit_rms_norm,    ///< sqrt(out / in)
  match_rms_adamw,  ///< 0.2 sqrt(max(out, in))
  none,
};

inline double scale_factor(ScaleRule rule, const Shape& shape) {
  const double aspect = static_cast<double>(shape.rows) / static_cast<double>(shape.cols);
  const double root_of_longer = std::sqrt(static_cast<double>(shape.long_side()));
  switch (rule) {
    case ScaleRule::shape_scaling:
      return std::sqrt(std::fmax(1.0, aspect));
    case ScaleRule::spectral:
      return root_of_longer;
    case ScaleRule::unit_rms_norm:
      return std::sqrt(aspect);
    case ScaleRule::match_rms_adamw:
      return 0.2 * root_of_longer;
    case ScaleRule::none:
      break;
  }
  return 1;
}

enum class MomentumForm : std::uint8_t {
  average,  ///< m = mu m + (1 - mu) g
  sum,      ///< m = mu m + g
};

/// What Muon orthogonalises at step t with Nesterov, where m = mu m + share g.
enum class NesterovForm : std::uint8_t {
  usual,      ///< mu m + share g
  optax,      ///< mu m / (1 - mu^(t+1)) + share g / (1 - mu^t)
  heavyball,  ///< m + g
};

enum class Decay : std::uint8_t {
  decoupled,    ///< p = p(1 - lr wd)
  coupled,      ///< g = g + wd p
  cautious,     ///< as decoupled, but only where the direction and p do not differ in sign
  independent,  ///< p = p(1 - wd)
};

/// The lines of an out x in matrix for which NorMuon keeps a variance.
enum class Lanes : std::uint8_t {
  rows,
  automatic,  ///< rows, or columns where there are more of those
};

/// The learning rate rises in a line, and then follows half a cosine down.
struct LrSchedule {
  std::int64_t warmup_steps = 0;  ///< step t has t / warmup_steps of the rate
  std::int64_t total_steps = 0;   ///< where the cosine ends; there is none unless that is later
  double final_fraction = 0;      ///< of the rate, from then on
};

/// What happens to the gradients of all tensors before a step.
struct GradientRule {
  int accumulate = 1;    ///< micro-batches, whose mean is the step's gradient
  double clip_norm = 0;  ///< that mean is scaled down to this global norm; 0 is no limit
};

/// An optimizer's settings. Each update rule reads the ones that it has.
struct Hyperparameters {
  double lr = 0;
  double beta1 = 0;
  double beta2 = 0;
  double eps = 0;
  double weight_decay = 0;
  double momentum = 0;
  bool nesterov = false;
  double scale = 1;                                    ///< Muon's scale_factor
  MomentumForm momentum_form = MomentumForm::average;  ///< of SGD and Muon
  Decay decay = Decay::decoupled;                      ///< of SGD and Muon
  LrSchedule schedule{};

  // Of Muon and its variants alone. NorMuon and AdaMuon also read `beta2` and `eps`.
  NesterovForm nesterov_form = NesterovForm::usual;
  Weights weights = Weights::out_in;
  bool scale_decay = false;  ///< the decay is multiplied by `scale`, as the update is
  bool scale_rows = false;   ///< all rows are given the same norm before Newton-Schulz
  bool renormalize = false;  ///< its result is given the norm of an orthogonal matrix
  Lanes lanes = Lanes::rows;
  EpsMode eps_mode = EpsMode::add;  ///< NorMuon divides by sqrt(v) + eps, or by sqrt(max(v, eps))
};

}  // namespace muonbench
