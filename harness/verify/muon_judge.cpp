#include "harness/verify/muon_judge.hpp"

#include <cmath>

#include <fmt/core.h>

#include "harness/verify/hazards.hpp"
#include "harness/verify/local_error.hpp"
#include "harness/verify/nearest.hpp"
#include "harness/verify/prediction_trust.hpp"
#include "harness/verify/response_test.hpp"
#include "reference/muon.hpp"
#include "reference/schedule_analysis.hpp"
#include "reference/step_rules.hpp"
#include "reference/vectors.hpp"

namespace muonbench {
namespace {

using reference::dot;
using reference::Matrix;
using reference::minus;
using reference::MuonModel;
using reference::MuonPath;
using reference::norm;

// error_ratio is the error over the sum of the steps' predicted errors, as if they all lined up.
// One step of a right kernel is seldom over 3 times its prediction, and a sum scatters less.
constexpr double default_ratio_limit = 4;
// With so few, all of an error can be one of gain, and many methods explain it.
constexpr Index few_rows = 4;
// Each step's result may be this many times the orthogonal one before it counts as blown up.
constexpr double blow_up = reference::blow_up_factor;

using Values = std::vector<double>;

MatrixJob& job_of(Case& c) { return std::get<MatrixJob>(c.job); }

void flip_nesterov(Case& c) {
  job_of(c).hyperparameters.nesterov = !job_of(c).hyperparameters.nesterov;
}

void drop_last_step(Case& c) {
  InputSource shorter = *c.input;
  --shorter.iterations;
  c.input = std::make_shared<const InputSource>(std::move(shorter));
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
        // Each step rounds a parameter twice, by 2^-24: after the decay, and after the update.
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

    if (path_.blows_up || !(error <= blow_up * largest_move())) {
      const bool excused = ours || path_.blows_up || is_noise;
      if (!excused && std::isfinite(error)) examine(verdict);
      verdict.worsen(
          excused ? Status::diverged : Status::fail,
          excused ? divergence_
                  : "the parameters blew up, though the method is stable on this trajectory");
    } else if (is_noise) {
      note_noise(fmt::format("rounding alone is expected to move a step by {:.2g} of its size",
                             path_.worst_prediction),
                 verdict);
    } else {
      examine(verdict);
    }
    if (!response_finding_.empty() && verdict.status == Status::pass)
      verdict.worsen(Status::fail, response_finding_);
    if (c_.settings->tests_response) measure_rates(verdict.response);
    if (path_.state_underflows) {
      verdict.warn("state_underflow",
                   "the momentum is too small for its type, and loses bits; use --state-dtype bf16 "
                   "or fp32, or larger gradients");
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
  void note_noise(const std::string& cause, Verdict& verdict) const {
    verdict.warn("noise_dominated", cause + "; a finer dtype or fewer steps would lift less noise");
    if (!c_.implementation->is_ours())
      verdict.worsen(Status::unverified, cause + ", so a fault could hide");
  }

  // After a single step the parameters show Newton-Schulz's result: (kept p0 - p) / (lr scale).
  void test_response_of(const Evidence& exact) {
    const Hyperparameters& h = model_.hyperparameters;
    const double lr = h.lr * reference::lr_share(h.schedule, 1);
    // The parameters' own rounding must stay well below that of 16 bits.
    if (gradients_.size() > 1 ||
        !(0x1p-24 * norm(start_.values) < 1e-5 * lr * h.scale * norm(exact.exact.values))) {
      return observed_.warn("response_not_judged",
                            "Muon's response is judged only with --iterations 1, and a rate at "
                            "which the update is well above the parameters' rounding");
    }
    Matrix taken = start_;
    const double kept = h.decay == Decay::coupled ? 1 : 1 - lr * h.weight_decay;
    for (std::size_t i = 0; i < taken.values.size(); ++i)
      taken.values[i] = (kept * start_.values[i] - result_.values[i]) / (lr * h.scale);
    if (!std::isfinite(norm(taken.values))) return;
    const Storage type = storage_of(c_.dtype);
    response_finding_ = test_response(
        {c_, exact.spec, exact.truth, exact.exact, taken, exact.accuracy},
        reference::format_of(
            model_.state_type == Storage::bf16 && type != Storage::fp32 ? Storage::bf16 : type),
        observed_);
  }

  void measure_rates(Response& response) const {
    response.lr = gain();
    response.weight_decay = measured_decay().first / model_.hyperparameters.weight_decay;
  }

  // The hazards of the method show in each step's exact Newton-Schulz.
  void observe(int step, reference::MatrixTruth& truth, const reference::ExactResult& exact) {
    Matrix unseen(1, 1);  // the direction that the kernel took, which no measure can be had of
    unseen(0, 0) = reference::no_value;
    const Evidence evidence{c_, model_.newton_schulz, truth, exact, unseen, observed_.accuracy};
    warn_of_hazards(evidence, observed_);
    if (step == 1 && c_.settings->tests_response) test_response_of(evidence);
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
  // Of steps that are all orthogonal, with a norm of sqrt(rows), and all the same way.
  [[nodiscard]] double largest_move() const {
    const double steps =
        static_cast<double>(gradients_.size()) * std::sqrt(static_cast<double>(start_.rows));
    return std::max(move(), step_size_ * steps) + rounding_;
  }
  [[nodiscard]] double typical_error() const {
    return step_size_ * path_.typical_error + rounding_;
  }
  // Each step has an error of gain of its own, and those do not cancel where the steps do.
  [[nodiscard]] double gain_allowance() const {
    return path_.gain_limit * std::max(move(), step_size_ * path_.typical_size);
  }
  // How many times the exact update the result has made.
  [[nodiscard]] double gain() const {
    return 1 - step_size_ * dot(residual_, path_.direction.values) / (move() * move());
  }

  // The weight decay that the result shows, and whether that is another than the claimed one. Its
  // effect is usually far smaller than the noise, but it lies along p0, and the noise does not. In
  // one of n directions, independent noise leaves 1/sqrt(n) of its norm, and 8 times that is beyond
  // chance. An error of gain lies along the update, so the part of p0 along that is left out.
  [[nodiscard]] std::pair<double, bool> measured_decay() const {
    const Values& direction = path_.direction.values;
    const double overlap = dot(start_.values, direction) / norm(direction);
    const Values across = minus(start_.values, direction, overlap / norm(direction));
    const double found = dot(residual_, across) / norm(across);
    const double white = norm(residual_) / std::sqrt(static_cast<double>(residual_.size()));
    const double coherent = gain_allowance() * std::fabs(overlap) / norm(start_.values);
    const double kept = path_.kept + found / norm(across);
    return {(1 - std::pow(kept, 1 / static_cast<double>(gradients_.size()))) /
                model_.hyperparameters.lr,
            std::fabs(found) > 8 * white + coherent + rounding_};
  }

  [[nodiscard]] Explanation decay_explanation() const {
    auto [decay, is_other] = measured_decay();
    if (!is_other || !std::isfinite(decay)) return {};
    const bool is_missing = std::fabs(decay) < 0.3 * model_.hyperparameters.weight_decay;
    return {is_missing ? "muon without weight decay"
                       : fmt::format("muon with a weight decay of about {:.2g}", decay),
            as_case([value = is_missing ? 0 : decay](Case& c) {
              job_of(c).hyperparameters.weight_decay = value;
            })};
  }

  void offer_models(Nearest& nearest) const {
    const auto offer = [&](const MuonModel& model, std::size_t steps, std::string text,
                           Restatement restatement) {
      const MuonPath path = follow_muon(model, start_, std::span(gradients_).first(steps));
      nearest.offer(
          norm(minus(result_.values, path.parameters(start_, model.hyperparameters).values)),
          std::move(text), std::move(restatement));
    };
    const std::size_t steps = gradients_.size();
    MuonModel other = model_;
    other.hyperparameters.nesterov = !other.hyperparameters.nesterov;
    offer(other, steps,
          other.hyperparameters.nesterov ? "muon with --nesterov" : "muon with --no-nesterov",
          as_case(flip_nesterov));
    offer(model_, steps - 1, fmt::format("muon after {} steps, not {}", steps - 1, steps),
          as_case(drop_last_step));

    other = model_;
    const auto offer_schedule = [&](const CoefficientSet& set, int count) {
      const auto schedule = set.schedule(count, set.extend);
      if (!schedule || *schedule == model_.newton_schulz.schedule) return;
      other.newton_schulz.schedule = *schedule;
      offer(other, steps, fmt::format("muon with {} steps of {}", count, set.name),
            as_schedule(*schedule));
    };
    for (const int count : {std::max(0, c_.steps() - 1), c_.steps() + 1})
      offer_schedule(c_.coeffs(), count);
    for (const CoefficientSet& set : coefficient_sets().first(3)) offer_schedule(set, c_.steps());
  }

  void offer_scales(Nearest& nearest) const {
    const auto offer = [&](double factor, std::string text) {
      Hyperparameters h = model_.hyperparameters;
      h.scale *= factor;
      nearest.offer(norm(minus(result_.values, path_.parameters(start_, h).values)),
                    std::move(text),
                    as_case([factor](Case& c) { job_of(c).hyperparameters.scale *= factor; }));
    };
    for (const auto& [name, rule] : scale_names)
      offer(scale_factor(rule, c_.shape()) / model_.hyperparameters.scale,
            fmt::format("muon with --scale {}", name));
    offer(gain(), fmt::format("muon with its update scaled by {:.4g}", gain()));
  }

  [[nodiscard]] Matrix emulated(int seed, reference::RoundingStyle style) const {
    return follow_muon(model_, start_, gradients_,
                       {.emulation_seed = seed * (max_steps + 1), .style = style})
        .parameters(start_, model_.hyperparameters);
  }

  [[nodiscard]] EmulatedError emulated_error() const {
    return [this](int seed, reference::RoundingStyle style) {
      return norm(minus(emulated(seed, style).values, exact_.values));
    };
  }

  // A user's limit stands.
  [[nodiscard]] bool is_right_if_unfused() const {
    return !c_.implementation->is_ours() && !c_.settings->limits.error_ratio &&
           fits_unfused_kernels(norm(residual_), start_.rows, emulated_error());
  }

  void examine(Verdict& verdict) const {
    const double limit = c_.settings->limits.error_ratio.value_or(default_ratio_limit);
    const double error = norm(residual_);
    if (error <= rounding_) return;
    const LocalError local = examine_places({result_, exact_, is_tall(), move(), typical_error()},
                                            std::bind_front(&MuonJudge::emulated, this));

    std::string reason = local.finding;
    if (reason.empty() && verdict.accuracy.error_ratio > limit && !is_right_if_unfused()) {
      reason = fmt::format(
          "the update is {:.3g} from the exact one, {:.3g} times what rounding explains (the limit "
          "is {:g})",
          verdict.accuracy.arithmetic_error, verdict.accuracy.error_ratio, limit);
    }
    if (reason.empty() &&
        std::fabs(gain() - 1) * move() >
            limit / default_ratio_limit * gain_allowance() + rounding_ &&
        (start_.rows > few_rows || !is_right_if_unfused())) {
      reason = fmt::format(
          "the update is {:.6g} times as large as the exact one, which rounding cannot explain",
          gain());
    }
    if (reason.empty() && measured_decay().second)
      reason = "the parameters have decayed by another amount";
    // Another method can be three times nearer only if this one is three times its noise away.
    if (reason.empty() && (error <= 3 * typical_error() || start_.rows <= few_rows)) return;

    Nearest nearest(error);
    if (!reason.empty()) offer_scales(nearest);
    offer_models(nearest);
    if (reason.empty() && !nearest.explanation()) return;
    if (outgrows_prediction(error, typical_error(), c_.implementation->is_ours(), emulated_error()))
      return note_noise("the steps amplify rounding too much here for its effect to be predicted",
                        verdict);
    if (reason.empty())
      reason = "the result is three times nearer to another method's than to this one's";
    verdict.worsen(Status::fail, reason + "; " + local.worst_tile);
    if (start_.rows > few_rows)
      nearest.explanation().value_or(decay_explanation()).give_to(verdict);
  }

  // The momentum is a sum of the gradients with weights of at most `share`, so its norm is at most
  // the sum of theirs. Each of the T steps moves it by one rounding of its type and four of fp32,
  // or by the smallest spacing in each entry: in all, T (u + 2^-22) times that sum.
  void check_momentum(Verdict& verdict) const {
    const reference::Format& format = reference::format_of(model_.state_type);
    const Hyperparameters& h = model_.hyperparameters;
    const double share = h.momentum_form == MomentumForm::sum ? 1 : 1 - h.momentum;
    // A coupled decay brings in the parameters, with their error.
    const bool pulls = h.decay == Decay::coupled && h.weight_decay != 0;
    if (pulls && std::ranges::count(verdict.warnings, "noise_dominated", &Warning::word) > 0)
      return;
    if (pulls && !(path_.worst_prediction <= noise_limit)) return;
    const double error_so_far =
        default_ratio_limit * std::max(step_size_ * path_.summed_error, norm(residual_)) +
        rounding_;
    const double pulled = pulls ? h.weight_decay * (norm(start_.values) + largest_move()) : 0;
    const double pulled_error = pulls ? h.weight_decay * error_so_far : 0;
    double allowed = 0;
    double largest = 0;
    for (const std::span<const float> g : gradients_) {
      const double size = norm(Values(g.begin(), g.end()));
      largest += share * size;
      allowed += share * pulled_error +
                 share * (size + pulled) * (format.unit_roundoff + 0x1p-22) *
                     static_cast<double>(gradients_.size()) +
                 format.smallest_spacing * std::sqrt(static_cast<double>(g.size()));
    }
    const double error = norm(minus(wide(outputs_.state.front()).values, path_.momentum.values));
    if (!std::isfinite(error) && largest > format.max) {
      return verdict.worsen(Status::diverged,
                            "the momentum overflows, as a right kernel's may on this input; use a "
                            "--state-dtype with more range, or smaller gradients");
    }
    // Otherwise a blow-up cannot have reached the momentum, and may have come from it.
    const bool is_excused = verdict.status == Status::diverged && (pulls || path_.blows_up);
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
  std::string response_finding_;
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
