#include "reference/muon.hpp"

#include <cmath>

#include "reference/emulation.hpp"
#include "reference/rounding.hpp"
#include "reference/schedule_analysis.hpp"
#include "reference/step_rules.hpp"

namespace muonbench::reference {
namespace {

// Below its smallest normal number a type rounds to a fixed spacing. This is how many times coarser
// than usual that is, for a momentum with entries of this size.
double underflow_factor(Storage type, const Matrix& momentum) {
  const Format& format = format_of(type);
  const double typical =
      norm(momentum.values) / std::sqrt(static_cast<double>(momentum.values.size()));
  return typical > 0 ? std::max(1.0, format.smallest_spacing / (2 * format.unit_roundoff * typical))
                     : 1;
}

// A momentum that is kept in 16 bits is as noisy as a Newton-Schulz in them.
Prediction prediction_for(const MuonModel& model, MatrixTruth& truth, const ExactResult& exact,
                          double underflow) {
  if (model.state_type == Storage::fp32) return exact.prediction;
  NewtonSchulzSpec coarse = model.newton_schulz;
  coarse.precision = model.state_type == Storage::bf16 ? Precision::bf16 : Precision::fp16;
  Prediction other = truth.exact(coarse).prediction;
  for (double* part : {&other.white, &other.coherent, &other.coherent_gain}) *part *= underflow;
  return other.total() > exact.prediction.total() ? other : exact.prediction;
}

// m <- mu m + share (g + wd p), and x = m, or with Nesterov mu m + share (g + wd p).
std::vector<float> advance(Matrix& momentum, const Hyperparameters& h, std::span<const float> g,
                           const Matrix& coupled_parameters) {
  const double share = h.momentum_form == MomentumForm::sum ? 1 : 1 - h.momentum;
  std::vector<float> x(g.size());
  for (std::size_t i = 0; i < x.size(); ++i) {
    const double pull =
        h.decay == Decay::coupled ? h.weight_decay * coupled_parameters.values[i] : 0;
    const double fresh = share * (g[i] + pull);
    double& m = momentum.values[i];
    m = h.momentum * m + fresh;
    x[i] = static_cast<float>(h.nesterov ? h.momentum * m + fresh : m);
  }
  return x;
}

}  // namespace

Matrix MuonPath::parameters(const Matrix& start, const Hyperparameters& h) const {
  Matrix p = start;
  for (std::size_t i = 0; i < p.values.size(); ++i)
    p.values[i] = kept * p.values[i] - h.lr * h.scale * direction.values[i];
  return p;
}

// p <- p(1 - lr wd) - lr scale NS(x)
MuonPath follow_muon(const MuonModel& model, const Matrix& start,
                     std::span<const std::vector<float>> gradients, const MuonOptions& options) {
  const Hyperparameters& h = model.hyperparameters;
  const Shape& shape = model.newton_schulz.shape;
  const auto turned = [&](Matrix m) {
    return shape.rows > shape.cols ? m.transposed() : std::move(m);
  };
  MuonPath path{.direction = Matrix(shape.short_side(), shape.long_side()),
                .momentum = Matrix(shape.rows, shape.cols)};

  Matrix second_moment = model.rescale != nullptr ? path.momentum : Matrix();

  for (int step = 0; const std::vector<float>& g : gradients) {
    const double share = lr_share(h.schedule, ++step);
    const bool coupled = h.decay == Decay::coupled;
    const double decay = coupled ? 1 : 1 - h.lr * share * h.weight_decay;
    const std::vector<float> x =
        advance(path.momentum, h, g, coupled ? turned(path.parameters(start, h)) : Matrix(0, 0));
    if (options.emulation_seed) {
      for (double& m : path.momentum.values) m = format_of(model.state_type).round(m);
    }
    // Parameters that have blown up come back through a coupled decay, and have no SVD.
    if (!std::ranges::all_of(x, [](float value) { return std::isfinite(value); })) {
      path.blows_up = true;
      break;
    }
    MatrixTruth truth(x, shape.rows, shape.cols, Storage::fp32);
    const ExactResult exact = truth.exact(model.newton_schulz);
    if (options.observe) options.observe(step, truth, exact);
    Matrix o = options.emulation_seed
                   ? emulate(exact, *options.emulation_seed + step, options.style)
                   : exact.basis->with_values(exact.values);
    if (model.rescale != nullptr) {
      o = turned(std::move(o));
      model.rescale(o, second_moment, h);
      o = turned(std::move(o));
    }
    for (std::size_t i = 0; i < x.size(); ++i)
      path.direction.values[i] = decay * path.direction.values[i] + share * o.values[i];
    path.kept *= decay;

    const double underflow = underflow_factor(model.state_type, path.momentum);
    path.state_underflows = path.state_underflows || underflow > 2;
    const Prediction prediction = prediction_for(model, truth, exact, underflow);
    const double size = norm(model.rescale != nullptr ? o.values : exact.values);
    const double error = share * prediction.total() * size;
    path.typical_size = std::hypot(decay * path.typical_size, share * size);
    path.summed_error = std::fabs(decay) * path.summed_error + error;
    path.typical_error = std::hypot(decay * path.typical_error, error);
    path.gain_limit = std::max(path.gain_limit, prediction.gain_limit());
    path.worst_prediction = std::max(path.worst_prediction, prediction.total());
    path.blows_up = std::ranges::any_of(
        exact.values, [&](double f) { return is_blown_up(f, exact.normalised.front()); });
    if (path.blows_up) break;
  }
  path.momentum = turned(std::move(path.momentum));
  return path;
}

}  // namespace muonbench::reference
