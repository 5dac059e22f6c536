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

PolarError worst_of(const Standing& s) { return {s.worst_polar_error(), s.has_estimates()}; }

std::string gflop_text(double flops) {
  return flops < 1e12 ? fmt::format("{:.3g}", flops / 1e9) : fmt::format("{:.0f}", flops / 1e9);
}

std::string gain_text(double gain) {
  return std::isfinite(gain) && gain > -10
             ? fmt::format("{:+.1f}%", std::round(1000 * gain) / 10 + 0.0)
             : "-";
}

// A lone checkpoint needs no name, and is called `alone`.
std::string checkpoint_text(const Sample& sample, std::size_t checkpoint, const char* alone = "") {
  return sample.checkpoints.size() > 1 ? sample.checkpoints[checkpoint].name : alone;
}

std::string introduction(const Ranking& ranking, const Sample& sample, const DeviceInfo& device) {
  const std::size_t checkpoints = sample.checkpoints.size();
  std::string text = fmt::format(
      "Sampled {} of {}{}, and ran the finalists on {} of them ({}, {}).\n"
      "Errors are the mean and the worst over the sample. ~ marks those that are partly or wholly "
      "estimated from singular values.\n",
      sample.matrices.size(), counted(sample.total(), "matrix", "matrices"),
      checkpoints > 1 ? fmt::format(" in {} checkpoints", checkpoints) : "", sample.checked(),
      device.kind, name_of(arithmetic_names, ranking.rules.trainer.arithmetic));
  if (checkpoints > 1) {
    text +=
        "Each checkpoint's column is its polar error. The order and the gains go by the mean over "
        "them all, and GFLOP is that of one.\n";
  }
  return text;
}

// What a reader needs beside the errors of a dtype.
std::string footnotes(const Ranking& ranking, Precision dtype, const Sample& sample) {
  const auto described = [](const Standing* s) {
    return fmt::format("{} in {} ({})", s->choice.coeffs().name,
                       join(libraries_defaulting_to(s->choice), " and "),
                       error_text(s->mean_on({})));
  };
  const std::string nulls = null_values_text(sample);
  return fmt::format("'vs' is the gain in polar error over a default, with {} steps: {}.\n{}{}",
                     default_steps, join(mapped(ranking.defaults_in(dtype), described), ", "),
                     nulls, nulls.empty() ? "" : "\n");
}

std::string remarks_on(const Standing& s) {
  std::vector<std::string> remarks;
  if (const auto users = libraries_defaulting_to(s.choice); !users.empty())
    remarks.push_back("default of " + join(users, " and "));
  if (s.lacks_margin && s.is_sound()) remarks.emplace_back("no_margin between steps");
  if (!s.instability.empty()) {
    remarks.push_back("unstable: " + s.instability);
  } else if (s.reverses_sign) {
    remarks.emplace_back("sign_reversed");
  } else if (s.is_measured() && s.has_estimates()) {
    remarks.push_back(fmt::format("ran on {}", s.measured_count()));
  }
  return join(remarks, "; ");
}

// `standings` are of one dtype. The variant gets a column only where it varies.
std::string table_of(const Standings& standings, const Ranking& ranking, const Sample& sample) {
  const Standing& first = *standings.front();
  const Standings defaults = ranking.defaults_in(first.choice.dtype);
  const bool variants = std::ranges::any_of(ranking.standings, [&](const Standing& s) {
    return s.choice.recurrence().variant != first.choice.recurrence().variant;
  });
  Row heading{"steps", "set", variants ? "variant" : "", "normalize", "GFLOP", "method_error"};
  for (std::size_t i = 0; i < sample.checkpoints.size(); ++i)
    heading.push_back(checkpoint_text(sample, i, "polar_error"));
  heading.emplace_back("worst");
  for (const Standing* usual : defaults) heading.push_back("vs " + usual->choice.coeffs().name);
  std::vector<Row> rows{heading};
  for (const Standing* s : standings) {
    const Case& c = s->choice;
    Row& row = rows.emplace_back(Row{std::to_string(c.steps()), c.coeffs().name,
                                     variants ? name_of(variant_names, c.recurrence().variant) : "",
                                     normalisation_text(s->normalisation()), gflop_text(s->flops),
                                     error_text(s->mean(&Score::method_error))});
    for (std::size_t i = 0; i < sample.checkpoints.size(); ++i)
      row.push_back(error_text(s->mean_on({.checkpoint = i})));
    row.push_back(error_text(worst_of(*s)));
    for (const Standing* usual : defaults) row.push_back(gain_text(s->gain_over(*usual)));
    row.push_back(remarks_on(*s));
  }
  return aligned(rows, "><<<" + std::string(heading.size() - 4, '>') + "<");
}

// A column for each standing, under the given heading. The last one's worst kinds come first.
std::string table_by_kind(const Standings& standings, Row heading, const Sample& sample) {
  constexpr std::size_t most = 24;
  std::vector<std::string> kinds = sample.kinds();
  if (kinds.size() < 2 || standings.empty()) return "";
  std::ranges::stable_sort(kinds, std::greater{}, [&](const std::string& kind) {
    return standings.back()->mean_on({kind}).value;
  });
  heading.insert(heading.begin(),
                 {"kind of layer", sample.checkpoints.size() > 1 ? "checkpoint" : "", "sampled"});
  std::vector<Row> rows{heading};
  for (const std::string& kind : std::span(kinds).first(std::min(most, kinds.size()))) {
    for (std::size_t i = 0; i < sample.checkpoints.size(); ++i) {
      const Index count = sample.count({kind, i});
      if (count == 0) continue;
      Row& row = rows.emplace_back(Row{kind, checkpoint_text(sample, i), std::to_string(count)});
      for (const Standing* s : standings) row.push_back(error_text(s->mean_on({kind, i})));
    }
  }
  return aligned(rows, "<<" + std::string(1 + standings.size(), '>')) +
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
  if (const double factor = norm_factor_of(c.recurrence().normalisation); factor != 1)
    text += fmt::format(", --norm-factor {:g}", factor);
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
                       table_of(best, ranking, sample));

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

std::string compared(const Standing& ours, const Standing* rival, const Subset& subset) {
  std::string error = error_text(ours.mean_on(subset));
  if (rival == nullptr) return error;
  const double gain = ours.gain_over(*rival, subset);
  return fmt::format("{}, {:.1f}% {} {}", error, 100 * std::fabs(gain),
                     gain > 0 ? "below" : "above", printable(rival->choice.coeffs().name));
}

}  // namespace

std::string null_values_text(const Sample& sample) {
  if (sample.share_null() == 0) return "";
  return fmt::format(
      "The polar error leaves out null singular values, which are {:.2g}% of the sample's: their "
      "target is 0, not 1.",
      std::min(99.0, 100 * sample.share_null()));
}

std::string ranking_text(const Ranking& ranking, const Sample& sample, const DeviceInfo& device) {
  std::string text = introduction(ranking, sample, device);
  for (const Precision dtype : ranking.dtypes()) {
    text += fmt::format("\n{}\n{}{}", name_of(precision_names, dtype),
                        table_of(all_in(ranking, dtype), ranking, sample),
                        footnotes(ranking, dtype, sample));
  }
  for (const Precision dtype : ranking.dtypes())
    text += "\n" + best_by_kind(ranking, dtype, sample) + recommendation(ranking, dtype, sample);
  return text;
}

std::string fit_text(const Fit& fit, const Sample& sample, const DeviceInfo& device) {
  const Precision dtype = fit.fitted().choice.dtype;
  const std::string name = name_of(precision_names, dtype);
  std::string text = fmt::format("{}\n{}{}\n", introduction(fit.ranking, sample, device),
                                 table_of(all_in(fit.ranking, dtype), fit.ranking, sample),
                                 footnotes(fit.ranking, dtype, sample));
  if (!fit.is_offered()) return text;

  const Standing* rival = fit.best_rival();
  Standings columns{&fit.fitted(), fit.held_out(), rival};
  std::erase(columns, nullptr);
  const Row heading = mapped(columns, [](auto* s) { return s->choice.coeffs().name; });
  text += table_by_kind(columns, heading, sample);

  std::vector<Row> facts;
  const auto add_errors = [&](const std::string& what, const Standing& s,
                              const std::string& remark) {
    for (std::size_t i = 0; i < sample.checkpoints.size(); ++i) {
      const Subset subset{.checkpoint = i};
      facts.push_back(
          {sample.checkpoints.size() > 1 ? what + ", " + sample.checkpoints[i].name : what,
           compared(s, rival, subset) + remark +
               (sample.share_null(subset) > 0 ? ", without null singular values" : "")});
    }
  };
  add_errors("polar error in " + name, fit.fitted(), "");
  if (const Standing* held_out = fit.held_out())
    add_errors("held out of the fit", *held_out, fmt::format(", in {} folds", fit.folds));
  facts.push_back({"margin", fmt::format("{:.0f}% at each step, and f stays under {}",
                                         100 * (fit.margin - 1), fit.largest_output)});
  for (const std::string& kind : fit.protected_kinds)
    facts.push_back({fit.is_worse(kind) ? "not protected" : "protected", kind});
  facts.push_back(
      {"rank-1 blow-ups",
       fmt::format("{} of {} matrices", fit.fitted().rank_one_blow_ups, rank_one_trials)});
  return text + aligned(facts, "<<") + "\n" + python_literal(fit.set->rows);
}

}  // namespace muonbench::coeffs
