#include "harness/verify/muon_judge.hpp"

#include <cmath>

#include <fmt/core.h>

#include "harness/verify/hazards.hpp"
#include "harness/verify/local_error.hpp"
#include "harness/verify/nearest.hpp"
#include "reference/muon.hpp"

namespace muonbench {
namespace {

using reference::dot;
using reference::Matrix;
using reference::MuonModel;
using reference::MuonPath;
using reference::norm;
constexpr double default_ratio_limit = 4;  // against errors that all line up

using Values = std::vector<double>;

Values minus(Values a, const Values& b, double times = 1) {
  for (std::size_t i = 0; i < a.size(); ++i) a[i] -= times * b[i];
  return a;
}

class MuonJudge {
 public:
  MuonJudge(const Case& c, const Input& input, const StepGradients& gradients,
            const Outputs& outputs, Index matrix)
      : c_(c),
        outputs_(outputs),
        matrix_(matrix),
        model_{c.newton_schulz(), c.hyperparameters(), c.optimizer_job().state_type,
               reference::formula_of(c.kernel_name()).rescale},
        gradients_(gradients_of(gradients)),
        start_(wide(input.values)),
        result_(wide(outputs.result)),
        path_(follow_muon(model_, start_, gradients_,
                          {.observe = std::bind_front(&MuonJudge::observe, this)})),
        exact_(path_.parameters(start_, model_.hyperparameters)),
        residual_(minus(result_.values, exact_.values)),
        step_size_(model_.hyperparameters.lr * model_.hyperparameters.scale),
        rounding_(0x1p-23 * static_cast<double>(gradients_.size()) *
                  std::max(norm(start_.values), norm(exact_.values))) {}

  [[nodiscard]] Verdict verdict() const {
    Verdict verdict = observed_;
    const bool ours = c_.implementation->is_ours();
    const double error = norm(residual_);
    verdict.accuracy.arithmetic_error = error == 0 ? 0 : error / move();
    verdict.accuracy.error_ratio =
        error == 0 ? 0 : error / (step_size_ * path_.summed_error + rounding_);
    if (path_.blows_up) verdict.accuracy = {};  // the exact path ended there
    const bool is_noise = !(path_.worst_prediction <= noise_limit);

    if (path_.blows_up || !(error <= 2.5 * largest_move())) {
      const bool excused = ours || path_.blows_up || is_noise;
      if (!excused && std::isfinite(error)) examine(verdict);
      verdict.worsen(
          excused ? Status::diverged : Status::fail,
          excused ? divergence_
                  : "the parameters blew up, though the method is stable on this trajectory");
    } else if (is_noise) {
      const std::string cause =
          fmt::format("rounding alone is expected to move a step by {:.2g} of its size",
                      path_.worst_prediction);
      verdict.warn("noise_dominated",
                   cause + "; a finer dtype or fewer steps would lift less noise");
      if (!ours) verdict.worsen(Status::unverified, cause + ", so a fault could hide");
    } else {
      examine(verdict);
    }
    if (verdict.status == Status::pass && move() > 0 && rounding_ > noise_limit * move()) {
      const std::string cause = "the parameters' own rounding could hide much of the update";
      verdict.warn("noise_dominated", cause + "; use a larger --lr");
      if (!ours) verdict.worsen(Status::unverified, cause);
    }
    if (!outputs_.state.empty()) check_momentum(verdict);
    return verdict;
  }

 private:
  // The hazards of the method show in each step's exact Newton-Schulz.
  void observe(int step, reference::MatrixTruth& truth, const reference::ExactResult& exact) {
    Matrix unseen(1, 1);  // the direction that the kernel took, which no measure can be had of
    unseen(0, 0) = reference::no_value;
    const Evidence evidence{c_, model_.newton_schulz, truth, exact, unseen, observed_.accuracy};
    warn_of_hazards(evidence, observed_);
    double& worst = observed_.accuracy.method_error;
    worst = std::fmax(worst, truth.measure(exact, unseen).method_error);
    if (divergence_.empty() || exact_result_blows_up(evidence)) {
      const std::string when =
          exact_result_blows_up(evidence) ? fmt::format("at step {}, ", step) : "";
      divergence_ = when + explain_divergence(evidence);
    }
  }

  [[nodiscard]] Index size() const { return c_.shape().matrix_elements(); }
  [[nodiscard]] bool is_tall() const { return c_.shape().rows > c_.shape().cols; }
  [[nodiscard]] Matrix wide(const std::vector<float>& all) const {
    return Matrix::from(stretch_of(all, matrix_ * size(), size()), c_.shape().rows, c_.shape().cols,
                        is_tall());
  }
  [[nodiscard]] std::vector<std::vector<float>> gradients_of(const StepGradients& all) const {
    std::vector<std::vector<float>> gradients(c_.input->iterations);
    for (int step = 0; std::vector<float>& one : gradients)
      one = all.exact(step++, matrix_ * size(), size());
    return gradients;
  }

  [[nodiscard]] double move() const { return step_size_ * norm(path_.direction.values); }
  // Of steps that are all orthogonal and all the same way.
  [[nodiscard]] double largest_move() const {
    const double steps =
        static_cast<double>(gradients_.size()) * std::sqrt(static_cast<double>(start_.rows));
    return std::max(move(), step_size_ * steps) + rounding_;
  }
  [[nodiscard]] double typical_error() const {
    return step_size_ * path_.typical_error + rounding_;
  }
  [[nodiscard]] double gain_allowance() const { return path_.gain_limit * move(); }
  // How many times the exact update the result has made.
  [[nodiscard]] double gain() const {
    return 1 - step_size_ * dot(residual_, path_.direction.values) / (move() * move());
  }

  // The weight decay that the result shows, where that is not the claimed one. Its effect is
  // usually far smaller than the noise, but it lies along p0, and the noise does not.
  [[nodiscard]] std::optional<double> other_decay() const {
    const Values& direction = path_.direction.values;
    const double overlap = dot(start_.values, direction) / norm(direction);
    const Values across = minus(start_.values, direction, overlap / norm(direction));
    const double found = dot(residual_, across) / norm(across);
    const double white = norm(residual_) / std::sqrt(static_cast<double>(residual_.size()));
    const double coherent = gain_allowance() * std::fabs(overlap) / norm(start_.values);
    if (!(std::fabs(found) > 8 * white + coherent + rounding_)) return std::nullopt;
    const double kept = path_.kept + found / norm(across);
    return (1 - std::pow(kept, 1 / static_cast<double>(gradients_.size()))) /
           model_.hyperparameters.lr;
  }

  [[nodiscard]] std::string decay_account() const {
    const std::optional<double> decay = other_decay();
    if (!decay || !std::isfinite(*decay)) return "";
    if (std::fabs(*decay) < 0.3 * model_.hyperparameters.weight_decay)
      return "muon without weight decay";
    return fmt::format("muon with a weight decay of about {:.2g}", *decay);
  }

  void offer_models(Nearest& nearest) const {
    const auto offer = [&](const MuonModel& model, std::size_t steps, std::string account) {
      const MuonPath path = follow_muon(model, start_, std::span(gradients_).first(steps));
      nearest.offer(
          norm(minus(result_.values, path.parameters(start_, model.hyperparameters).values)),
          std::move(account));
    };
    const std::size_t steps = gradients_.size();
    MuonModel other = model_;
    other.hyperparameters.nesterov = !other.hyperparameters.nesterov;
    offer(other, steps,
          other.hyperparameters.nesterov ? "muon with --nesterov" : "muon with --no-nesterov");
    offer(model_, steps - 1, fmt::format("muon after {} steps, not {}", steps - 1, steps));

    other = model_;
    const auto offer_schedule = [&](const CoefficientSet& set, int count) {
      const auto schedule = set.schedule(count, set.extend);
      if (!schedule || *schedule == model_.newton_schulz.schedule) return;
      other.newton_schulz.schedule = *schedule;
      offer(other, steps, fmt::format("muon with {} steps of {}", count, set.name));
    };
    for (const int count : {std::max(0, c_.steps() - 1), c_.steps() + 1})
      offer_schedule(c_.coeffs(), count);
    for (const CoefficientSet& set : coefficient_sets().first(3)) offer_schedule(set, c_.steps());
  }

  void offer_scales(Nearest& nearest) const {
    const auto offer = [&](double scale, std::string account) {
      Hyperparameters h = model_.hyperparameters;
      h.scale = scale;
      nearest.offer(norm(minus(result_.values, path_.parameters(start_, h).values)),
                    std::move(account));
    };
    for (const auto& [name, rule] : scale_names)
      offer(scale_factor(rule, c_.shape()), fmt::format("muon with --scale {}", name));
    offer(gain() * model_.hyperparameters.scale,
          fmt::format("muon with its update scaled by {:.4g}", gain()));
  }

  void examine(Verdict& verdict) const {
    const double limit = c_.settings->limits.error_ratio.value_or(default_ratio_limit);
    const double error = norm(residual_);
    if (error <= rounding_) return;
    const LocalError local =
        examine_places({result_, exact_, is_tall(), move(), typical_error()}, [&](int seed) {
          return follow_muon(model_, start_, gradients_, {.emulation_seed = seed * max_steps})
              .parameters(start_, model_.hyperparameters);
        });

    std::string reason = local.finding;
    if (reason.empty() && verdict.accuracy.error_ratio > limit) {
      reason = fmt::format(
          "the update is {:.3g} from the exact one, {:.3g} times what rounding explains (the limit "
          "is {:g})",
          verdict.accuracy.arithmetic_error, verdict.accuracy.error_ratio, limit);
    }
    if (reason.empty() && std::fabs(gain() - 1) * move() >
                              limit / default_ratio_limit * gain_allowance() + rounding_) {
      reason = fmt::format(
          "the update is {:.6g} times as large as the exact one, which rounding cannot explain",
          gain());
    }
    if (reason.empty() && other_decay()) reason = "the parameters have decayed by another amount";
    if (reason.empty() && error <= 3 * typical_error()) return;

    Nearest nearest(error);
    if (!reason.empty()) offer_scales(nearest);
    offer_models(nearest);
    if (reason.empty() && !nearest.account()) return;
    if (reason.empty())
      reason = "the result is three times nearer to another method's than to this one's";
    verdict.worsen(Status::fail, reason + "; " + local.worst_tile);
    verdict.looks_like = nearest.account().value_or(decay_account());
  }

  // Each step rounds the momentum once, and no gradient counts for more than its own size.
  void check_momentum(Verdict& verdict) const {
    const reference::Format& format = reference::format_of(model_.state_type);
    const Hyperparameters& h = model_.hyperparameters;
    const double share = h.momentum_form == MomentumForm::sum ? 1 : 1 - h.momentum;
    // A coupled decay brings in the parameters, with their error.
    const bool pulls = h.decay == Decay::coupled && h.weight_decay != 0;
    if (pulls && !(path_.worst_prediction <= noise_limit)) return;
    const double error_so_far = default_ratio_limit * step_size_ * path_.summed_error + rounding_;
    const double pulled = pulls ? h.weight_decay * (norm(start_.values) + largest_move()) : 0;
    const double pulled_error = pulls ? h.weight_decay * error_so_far : 0;
    double allowed = 0;
    double largest = 0;
    for (const std::span<const float> g : gradients_) {
      const Values gradient(g.begin(), g.end());
      largest += share * norm(gradient);
      allowed += share * pulled_error +
                 share * (norm(gradient) + pulled) * (format.unit_roundoff + 0x1p-22) *
                     static_cast<double>(gradients_.size()) +
                 format.smallest_spacing * std::sqrt(static_cast<double>(g.size()));
    }
    const double error = norm(minus(wide(outputs_.state.front()).values, path_.momentum.values));
    // Otherwise a blow-up cannot have reached the momentum, and may have come from it.
    const bool is_excused =
        verdict.status == Status::diverged && (pulls || path_.blows_up || !(largest <= format.max));
    if (!(error <= allowed) && !is_excused) {
      verdict.worsen(
          Status::fail,
          fmt::format("the momentum is {:.3g} from the exact one, and rounding allows {:.3g}",
                      error, allowed));
    }
  }

  const Case& c_;
  const Outputs& outputs_;
  Index matrix_;
  MuonModel model_;
  Verdict observed_{.verified_matrices = 1, .judged = true};
  std::string divergence_;  ///< its cause, if the result should turn out to have blown up
  std::vector<std::vector<float>> gradients_;
  Matrix start_;
  Matrix result_;
  MuonPath path_;
  Matrix exact_;
  Values residual_;
  double step_size_;
  double rounding_;  ///< of the parameters themselves
};

}  // namespace

Verdict judge_muon(const Case& c, const Input& input, const StepGradients& gradients,
                   const Outputs& outputs, Index matrix) {
  return MuonJudge(c, input, gradients, outputs, matrix).verdict();
}

}  // namespace muonbench
