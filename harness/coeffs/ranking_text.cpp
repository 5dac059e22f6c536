#include <cmath>

#include <fmt/format.h>

#include "harness/coeffs/kernel_run.hpp"
#include "harness/coeffs/text.hpp"
#include "harness/support/format.hpp"
#include "kernels/support/lists.hpp"
#include "kernels/support/text.hpp"

namespace muonbench::coeffs {
namespace {

using Standings = std::vector<const Standing*>;

std::string error_text(double error) {
  if (!std::isfinite(error)) return "inf";
  return error >= 1e-3 && error < 100 ? fmt::format("{:.4f}", error) : fmt::format("{:.1e}", error);
}

std::string error_text(PolarError error) {
  return (error.is_estimate ? "~" : "") + error_text(error.value);
}

PolarError mean_error(const Standing& s) { return {s.mean_polar_error(), s.has_estimates()}; }
PolarError worst_of(const Standing& s) { return {s.worst_polar_error(), s.has_estimates()}; }

std::string gflop_text(double flops) {
  return flops < 1e12 ? fmt::format("{:.3g}", flops / 1e9) : fmt::format("{:.0f}", flops / 1e9);
}

std::string introduction(const Ranking& ranking, const Sample& sample, const DeviceInfo& device) {
  return fmt::format(
      "Sampled {} of {}, and ran the finalists on {} of them ({}, {}).\n"
      "Errors are the mean and the worst over the sample. ~ marks those that are partly or wholly "
      "estimated from singular values.\n",
      sample.matrices.size(), counted(sample.total(), "matrix", "matrices"), sample.checked(),
      device.kind, name_of(arithmetic_names, ranking.rules.arithmetic));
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
    std::string remark =
        s->is_measured() && s->has_estimates() ? fmt::format("ran on {}", s->measured_count()) : "";
    if (s->reverses_sign) remark = "sign_reversed";
    if (!s->instability.empty()) remark = "unstable: " + s->instability;
    rows.push_back({std::to_string(c.steps()), c.coeffs().name,
                    variants ? name_of(variant_names, c.recurrence().variant) : "",
                    norms ? name_of(all_norms, c.norm()) : "", gflop_text(s->flops),
                    error_text(s->mean(&Score::method_error)), error_text(mean_error(*s)),
                    error_text(worst_of(*s)), remark});
  }
  return aligned(rows, "><<<>>>><");
}

// A column for each standing, under the given heading. The last one's worst kinds come first.
std::string table_by_kind(const Standings& standings, Row heading, const Sample& sample) {
  constexpr std::size_t most = 24;
  std::vector<std::string> kinds = sample.kinds();
  if (kinds.size() < 2 || standings.empty()) return "";
  std::ranges::stable_sort(kinds, std::greater{}, [&](const std::string& kind) {
    return standings.back()->mean_of_kind(sample, kind).value;
  });
  heading.insert(heading.begin(), {"kind of layer", "sampled"});
  std::vector<Row> rows{heading};
  for (const std::string& kind : std::span(kinds).first(std::min(most, kinds.size()))) {
    const auto count = std::ranges::count(sample.matrices, kind, &SampledMatrix::kind);
    Row& row = rows.emplace_back(Row{kind, std::to_string(count)});
    for (const Standing* s : standings) row.push_back(error_text(s->mean_of_kind(sample, kind)));
  }
  return aligned(rows, "<" + std::string(1 + standings.size(), '>')) +
         (kinds.size() > most ? fmt::format("and {} more, in --json\n\n", kinds.size() - most)
                              : "\n");
}

std::string best_by_kind(const Ranking& ranking, Precision dtype, const Sample& sample) {
  const Standings best = ranking.best_at_each_step_count(dtype);
  const Row heading = mapped(best, [](auto* s) { return counted(s->choice.steps(), "step"); });
  const std::string table = table_by_kind(best, heading, sample);
  if (table.empty()) return "";
  return fmt::format("Mean polar error in {}, with the best set at each step count:\n{}",
                     name_of(precision_names, dtype), table);
}

Standings all_in(const Ranking& ranking, Precision dtype) {
  return pointers_to(ranking.standings, [&](const Standing& s) { return s.choice.dtype == dtype; });
}

std::string choice_text(const Case& c) {
  std::string text =
      fmt::format("{} with {}", printable(c.coeffs().name), counted(c.steps(), "step"));
  if (c.recurrence().variant)
    text += ", --variant " + name_of(variant_names, c.recurrence().variant);
  if (c.norm() != Norm::frobenius) text += ", --normalize " + name_of(all_norms, c.norm());
  return text;
}

// A limit on the worst matrix says nothing of those that were not looked at.
std::string caveat(const Sample& sample) {
  if (sample.checked() == sample.total()) return "";
  const Index unsampled = sample.total() - std::ssize(sample.matrices);
  return fmt::format(
      "{0} --sample {1} --check {1} runs all of them.\n",
      unsampled > 0 ? fmt::format("That is the worst in the sample, and the other {} may be worse:",
                                  counted(unsampled, "matrix", "matrices"))
                    : "That worst error is partly estimated, and may be too low:",
      sample.total());
}

std::string recommendation(const Ranking& ranking, Precision dtype, const Sample& sample) {
  const std::string name = name_of(precision_names, dtype);
  const Standings best = ranking.best_at_each_step_count(dtype);
  if (best.empty())
    return fmt::format("No choice can be recommended in {}: each is unstable or reverses signs.\n",
                       name);
  const std::optional<double>& limit = ranking.rules.max_polar_error;
  if (!limit)
    return fmt::format("Recommended in {}, the best at each step count:\n{}", name,
                       table_of(best, ranking));

  if (const Standing* cheapest = ranking.cheapest_within_limit(dtype)) {
    return fmt::format(
        "Recommended in {}: {}, the cheapest whose worst polar error ({}) is within {:g}.\n{}",
        name, choice_text(cheapest->choice), error_text(worst_of(*cheapest)), *limit,
        caveat(sample));
  }
  const Standing* nearest =
      std::ranges::min(ranking.proven_in(dtype), {}, &Standing::worst_polar_error);
  return fmt::format(
      "No choice has a worst polar error within {:g} in {}; the nearest is {}, at {}.\n", *limit,
      name, choice_text(nearest->choice), error_text(worst_of(*nearest)));
}

std::string compared(const Standing& ours, const Standing* rival) {
  const PolarError error = mean_error(ours);
  if (rival == nullptr) return error_text(error);
  const double change = error.value / rival->mean_polar_error() - 1;
  return fmt::format("{}, {:.1f}% {} {}", error_text(error), 100 * std::fabs(change),
                     change < 0 ? "below" : "above", printable(rival->choice.coeffs().name));
}

}  // namespace

std::string ranking_text(const Ranking& ranking, const Sample& sample, const DeviceInfo& device) {
  std::string text = introduction(ranking, sample, device);
  for (const Precision dtype : ranking.dtypes()) {
    text += fmt::format("\n{}\n{}", name_of(precision_names, dtype),
                        table_of(all_in(ranking, dtype), ranking));
  }
  for (const Precision dtype : ranking.dtypes())
    text += "\n" + best_by_kind(ranking, dtype, sample) + recommendation(ranking, dtype, sample);
  return text;
}

std::string fit_text(const Fit& fit, const Sample& sample, const DeviceInfo& device) {
  const Precision dtype = fit.fitted().choice.dtype;
  const std::string name = name_of(precision_names, dtype);
  std::string text = fmt::format("{}\n{}\n", introduction(fit.ranking, sample, device),
                                 table_of(all_in(fit.ranking, dtype), fit.ranking));
  if (!fit.is_offered()) return text;

  const Standing* rival = fit.best_rival();
  Standings columns{&fit.fitted(), fit.held_out(), rival};
  std::erase(columns, nullptr);
  const Row heading = mapped(columns, [](auto* s) { return s->choice.coeffs().name; });
  text += table_by_kind(columns, heading, sample);

  std::vector<Row> facts{{"polar error in " + name, compared(fit.fitted(), rival)}};
  if (const Standing* held_out = fit.held_out()) {
    facts.push_back({"held out of the fit",
                     fmt::format("{}, in {} folds", compared(*held_out, rival), fit.folds)});
  }
  facts.push_back({"margin", fmt::format("{:.0f}% at each step, and f stays under {}",
                                         100 * (fit.margin - 1), fit.largest_output)});
  for (const std::string& kind : fit.protected_kinds) facts.push_back({"protected", kind});
  facts.push_back(
      {"rank-1 blow-ups",
       fmt::format("{} of {} matrices", fit.fitted().rank_one_blow_ups, rank_one_trials)});
  return text + aligned(facts, "<<") + "\n" + python_literal(fit.set->rows);
}

}  // namespace muonbench::coeffs
