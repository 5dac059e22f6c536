#include <cmath>

#include <fmt/format.h>

#include "harness/coeffs/kernel_run.hpp"
#include "harness/coeffs/optimise.hpp"
#include "harness/coeffs/text.hpp"
#include "harness/support/format.hpp"
#include "kernels/support/text.hpp"

namespace muonbench::coeffs {
namespace {

using Standings = std::vector<const Standing*>;

std::string error_text(double error) {
  if (!std::isfinite(error)) return "inf";
  return error >= 1e-3 && error < 100 ? fmt::format("{:.4f}", error) : fmt::format("{:.1e}", error);
}

std::string gflop_text(double flops) {
  return flops < 1e12 ? fmt::format("{:.3g}", flops / 1e9) : fmt::format("{:.0f}", flops / 1e9);
}

std::string introduction(const Sample& sample, const DeviceInfo& device) {
  return fmt::format(
      "Sampled {} of {}, and ran the finalists on {} of them ({}).\n"
      "Errors are means over the sample, and ~ marks an estimate from the singular values.\n",
      sample.matrices.size(), counted(sample.total(), "matrix", "matrices"), sample.checked(),
      device.kind);
}

// The variant and the normalisation get a column only where they vary.
std::string table_of(const Standings& standings, const Ranking& ranking) {
  const auto varies = [&](auto axis) {
    return std::ranges::any_of(ranking.standings, [&](const Standing& s) {
      return axis(s.choice) != axis(ranking.standings.front().choice);
    });
  };
  const bool variants = varies([](const Case& c) { return c.recurrence().variant; });
  const bool norms = varies(std::mem_fn(&Case::norm));
  std::vector<Row> rows{{"steps", "set", variants ? "variant" : "", norms ? "normalize" : "",
                         "GFLOP", "method_error", "polar_error", "worst"}};
  for (const Standing* s : standings) {
    const Case& c = s->choice;
    const std::string mark = s->is_measured() ? "" : "~";
    std::string remark = s->reverses_sign ? "sign_reversed" : "";
    if (!s->instability.empty()) remark = "unstable: " + s->instability;
    rows.push_back({std::to_string(c.steps()), c.coeffs().name,
                    variants ? name_of(variant_names, c.recurrence().variant) : "",
                    norms ? name_of(all_norms, c.norm()) : "", gflop_text(s->flops),
                    error_text(s->mean(&Score::method_error)),
                    mark + error_text(s->mean_polar_error()),
                    mark + error_text(s->worst_polar_error()), remark});
  }
  return aligned(rows, "><<<>>>><");
}

Standings all_in(const Ranking& ranking, Precision dtype) {
  Standings standings;
  for (const Standing& standing : ranking.standings) {
    if (standing.choice.dtype == dtype) standings.push_back(&standing);
  }
  return standings;
}

std::string choice_text(const Case& c) {
  std::string text =
      fmt::format("{} with {}", printable(c.coeffs().name), counted(c.steps(), "step", "steps"));
  if (c.recurrence().variant)
    text += ", --variant " + name_of(variant_names, c.recurrence().variant);
  if (c.norm() != Norm::frobenius) text += ", --normalize " + name_of(all_norms, c.norm());
  return text;
}

std::string recommendation(const Ranking& ranking, Precision dtype) {
  const std::string name = name_of(precision_names, dtype);
  Standings best = ranking.best_at_each_step_count(dtype);
  if (best.empty())
    return fmt::format("No choice can be recommended in {}: each is unstable or reverses signs.\n",
                       name);
  const std::optional<double>& limit = ranking.rules.max_polar_error;
  if (!limit)
    return fmt::format("Recommended in {}, the best at each step count:\n{}", name,
                       table_of(best, ranking));

  if (const Standing* cheapest = ranking.cheapest_within_limit(dtype)) {
    return fmt::format(
        "Recommended in {}: {}, the cheapest whose worst polar error ({}) is within {:g}.\n", name,
        choice_text(cheapest->choice), error_text(cheapest->worst_polar_error()), *limit);
  }
  best = all_in(ranking, dtype);
  std::erase_if(best, [](const Standing* s) { return !s->is_sound() || !s->is_measured(); });
  const Standing* nearest = std::ranges::min(best, {}, &Standing::worst_polar_error);
  return fmt::format(
      "No choice has a worst polar error within {:g} in {}; the nearest is {}, at {}.\n", *limit,
      name, choice_text(nearest->choice), error_text(nearest->worst_polar_error()));
}

std::string compared(const Standing& ours, const Standing* rival) {
  const double error = ours.mean_polar_error();
  if (rival == nullptr) return error_text(error);
  const double change = error / rival->mean_polar_error() - 1;
  return fmt::format("{}, {:.1f}% {} {}", error_text(error), 100 * std::fabs(change),
                     change < 0 ? "below" : "above", printable(rival->choice.coeffs().name));
}

}  // namespace

std::string ranking_text(const Ranking& ranking, const Sample& sample, const DeviceInfo& device) {
  std::string text = introduction(sample, device);
  for (const Precision dtype : ranking.dtypes()) {
    text += fmt::format("\n{}\n{}", name_of(precision_names, dtype),
                        table_of(all_in(ranking, dtype), ranking));
  }
  for (const Precision dtype : ranking.dtypes()) text += "\n" + recommendation(ranking, dtype);
  return text;
}

std::string fit_text(const Fit& fit, const Sample& sample, const DeviceInfo& device) {
  const Precision dtype = fit.fitted().choice.dtype;
  const std::string name = name_of(precision_names, dtype);
  std::string text = fmt::format("{}\n{}\n", introduction(sample, device),
                                 table_of(all_in(fit.ranking, dtype), fit.ranking));
  if (!fit.is_offered()) return text;

  const Standing* rival = fit.best_rival();
  std::vector<Row> facts{{"polar error in " + name, compared(fit.fitted(), rival)}};
  if (const Standing* held_out = fit.held_out()) {
    facts.push_back({"held out of the fit",
                     fmt::format("{}, in {} folds", compared(*held_out, rival), fit.folds)});
  }
  facts.push_back({"margin", fmt::format("{:.0f}% at each step, and f stays under {}",
                                         100 * (fit.margin - 1), largest_output)});
  facts.push_back(
      {"rank-1 blow-ups",
       fmt::format("{} of {} matrices", fit.fitted().rank_one_blow_ups, rank_one_trials)});
  return text + aligned(facts, "<<") + "\n" + python_literal(fit.set->rows);
}

}  // namespace muonbench::coeffs
