#include "harness/judge/ladder.hpp"

#include <cmath>

#include <fmt/core.h>

#include "harness/judge/device_rounding.hpp"
#include "harness/judge/local_error.hpp"
#include "reference/vectors.hpp"

namespace muonbench {
namespace {

struct Finding {
  Symptom symptom;
  std::string text;
};

class Ladder {
 public:
  Ladder(const Case& c, const Evidence& evidence, Verdict& verdict)
      : c_(c),
        e_(evidence),
        f_(evidence.figures()),
        is_ours_(c.implementation->is_ours()),
        verdict_(verdict) {}

  void climb() {
    const bool is_noise = !(f_.worst_prediction <= noise_limit);
    if (f_.has_blown_up && (is_ours_ || is_noise || e_.may_blow_up())) {
      verdict_.worsen(Status::diverged, e_.divergence());
    } else if (f_.has_blown_up) {
      if (std::isfinite(f_.error)) examine();
      verdict_.worsen(Status::fail, e_.blow_up() + ", though the method is stable on this input");
    } else if (is_noise) {
      note_noise(fmt::format("{} alone is expected to move this {} by {:.2g} of its size",
                             f_.rounding, f_.noun, f_.worst_prediction));
    } else {
      examine();
    }
  }

 private:
  void examine() {
    if (f_.error <= f_.floor) return;
    const std::optional<Finding> finding = first_finding();
    if (!finding) return doubt_if_far();
    if (e_.may_be_amplified(finding->symptom) && outgrows_prediction()) {
      return note_noise(fmt::format(
          "the steps amplify {} too much here for its effect to be predicted", f_.rounding));
    }
    if (f_.is_seen_inside) return verdict_.worsen(Status::fail, finding->text);
    verdict_.worsen(Status::fail, finding->text + "; " + worst_tile_);
    diagnose(finding->symptom);
    if (const auto* products = coarse_products(c_)) {
      verdict_.device_share =
          std::fmax(emulated_error(0, {.products = products}),
                    emulated_error(0, {.unfused = true, .products = products})) /
          f_.error;
    }
  }

  // The error of the whole can hide a zeroed tile or a dropped step. Those cannot pass the check of
  // each operation, so where that was made, the distance is all that is left to look at.
  std::optional<Finding> first_finding() {
    for (const Symptom symptom :
         {Symptom::place, Symptom::distance, Symptom::gain, Symptom::detail, Symptom::slip}) {
      if (f_.is_seen_inside && symptom != Symptom::distance) continue;
      std::string text = look_for(symptom);
      if (!text.empty() && !(e_.may_be_unfused(symptom) && fits_unfused_kernels()))
        return Finding{symptom, std::move(text)};
    }
    return std::nullopt;
  }

  std::string look_for(Symptom symptom) {
    switch (symptom) {
      case Symptom::place: {
        LocalError local = examine_places(c_, e_, f_);
        worst_tile_ = std::move(local.worst_tile);
        return std::move(local.finding);
      }
      case Symptom::distance:
        if (verdict_.accuracy.error_ratio <= f_.ratio_limit) return "";
        return fmt::format(
            "the {} differs from the fp64 reference by {:.3g}, {:.3g} times what {} explains (the "
            "limit is {:.3g})",
            f_.noun, verdict_.accuracy.arithmetic_error, verdict_.accuracy.error_ratio, f_.rounding,
            f_.ratio_limit);
      case Symptom::gain:
        if (!(std::fabs(f_.gain - 1) > f_.gain_limit)) return "";
        return fmt::format(
            "the {} is {:.6g} times as large as the exact one, which rounding cannot explain",
            f_.noun, f_.gain);
      case Symptom::detail:
        return e_.wrong_detail();
      case Symptom::slip:
        break;
    }
    if (!f_.tells_methods_apart || !search(f_.error / f_.noise)) return "";
    return "the result is three times closer to the reference for other settings than to the "
           "reference for these";
  }

  [[nodiscard]] std::optional<Slip> search(std::optional<double> times_noise = {}) const {
    const auto share_of_error = [&](const Claim& claim) {
      return e_.distance_to(claim) / f_.error;
    };
    return nearest_slip(c_, {share_of_error, f_.gain, times_noise});
  }

  // The Judge confirms it on the whole result.
  void diagnose(Symptom symptom) {
    if (f_.values <= few_values || !c_.settings->diagnoses) return;
    std::optional<Slip> slip = search();
    if (!slip) slip = e_.guess(symptom);
    if (!slip) return;
    verdict_.looks_like = std::move(slip->text);
    verdict_.restatement = std::move(slip->restatement);
  }

  void doubt_if_far() {
    if (is_ours_ || f_.size == 0 || !(f_.error - f_.floor > 4 * noise_limit * f_.size)) return;
    verdict_.worsen(Status::unverified,
                    fmt::format("the {} is {:.2g} from the exact one, which rounding alone could "
                                "cause on this input; verify on a better-conditioned input",
                                f_.noun, verdict_.accuracy.arithmetic_error));
  }

  void note_noise(const std::string& cause) {
    verdict_.note_noise(
        is_ours_, cause,
        ", so a bug could go undetected; verify on a better-conditioned input as well");
  }

  [[nodiscard]] double emulated_error(int seed, reference::RoundingStyle style) const {
    return reference::norm(reference::minus(e_.emulated(seed, style).values, e_.expected().values));
  }

  // The prediction is for a kernel that fuses its sums, and an external one need not. The errors of
  // unfused ones scatter like a normal number if they have one term, and hardly at all if they have
  // many. A user's own limit stands.
  bool fits_unfused_kernels() {
    constexpr int seeds = 12;
    if (is_ours_ || c_.settings->limits.error_ratio) return false;
    if (!unfused_error_) {
      double squares = 0;
      for (int seed = 0; seed < seeds; ++seed)
        squares += std::pow(emulated_error(seed, {.unfused = true}), 2);
      unfused_error_ = std::sqrt(squares / seeds);
    }
    return f_.error <= *unfused_error_ * (1.4 + 4 / std::sqrt(static_cast<double>(f_.terms)));
  }

  // The prediction is of first order, and falls short where a step is near to blowing up or to
  // reversing a sign. That shows in emulated right kernels: their errors are well above it, or grow
  // faster than their rounding does. This is true if they do so, and reach a third of the error.
  // Coarser rounding makes a rare blow-up common. It goes further for our own kernels, each of
  // whose operations has been checked.
  [[nodiscard]] bool outgrows_prediction() const {
    constexpr int seeds = 8;
    for (int coarseness = 1; coarseness <= (is_ours_ ? 4 : 2); coarseness *= 2) {
      for (int seed = 0; seed < seeds; ++seed) {
        const double emulated = emulated_error(seed, {coarseness});
        if (!(emulated <= 2.5 * coarseness * f_.noise) && !(3 * emulated < f_.error)) return true;
      }
    }
    return false;
  }

  const Case& c_;
  const Evidence& e_;
  Evidence::Figures f_;
  bool is_ours_;
  Verdict& verdict_;
  std::string worst_tile_;
  std::optional<double> unfused_error_;
};

}  // namespace

void climb_ladder(const Case& c, const Evidence& evidence, Verdict& verdict) {
  Ladder(c, evidence, verdict).climb();
}

}  // namespace muonbench
