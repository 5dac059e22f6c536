#include "harness/coeffs/documents.hpp"

#include "harness/coeffs/kernel_run.hpp"
#include "kernels/support/lists.hpp"

// The library writes a number that is not finite as null.

namespace muonbench::coeffs {
namespace {

Json json(const std::string& text) { return text.empty() ? Json() : Json(text); }
Json json(const std::optional<double>& value) { return value ? Json(*value) : Json(); }
Json json(Interval range) { return Json::array({range.low, range.high}); }
Json json(const Coefficients& step) { return Json::array({step.a, step.b, step.c}); }
Json json(const Score& score);
Json json(const SampledMatrix& matrix);
Json json(const Standing& s, const Sample& sample);
Json json(const Standing* standing, const Sample& sample) {
  return standing == nullptr ? Json() : json(*standing, sample);
}

template <class Item, class... Context>
Json list(const std::vector<Item>& items, const Context&... context) {
  return mapped(items, [&](const Item& item) { return json(item, context...); });
}

Json json(const Score& score) {
  return {{"method_error", score.method_error},
          {"estimated_polar_error", score.estimated},
          {"measured_polar_error", json(score.measured)}};
}

Json json(const SampledMatrix& matrix) {
  return {
      {"name", matrix.name()}, {"input", matrix.source->name()},
      {"kind", matrix.kind},   {"shape", Json::array({matrix.shape().rows, matrix.shape().cols})},
      {"rank", matrix.rank},   {"checked", matrix.is_checked}};
}

Json json(const Standing& s, const Sample& sample) {
  const Case& c = s.choice;
  Json by_kind = Json::array();
  for (const std::string& kind : sample.kinds()) {
    const auto [error, is_estimate] = s.mean_of_kind(sample, kind);
    by_kind.push_back({{"kind", kind}, {"polar_error", error}, {"is_estimate", is_estimate}});
  }
  return {{"coeffs", c.coeffs().name},
          {"id", s.sets.empty() ? Json(c.coeffs().id()) : Json()},
          {"steps", c.steps()},
          {"dtype", name_of(precision_names, c.dtype)},
          {"variant", name_of(variant_names, c.recurrence().variant)},
          {"normalize", name_of(all_norms, c.norm())},
          {"flops", s.flops},
          {"method_error", s.mean(&Score::method_error)},
          {"estimated_polar_error", s.mean(&Score::estimated)},
          {"polar_error", s.mean_polar_error()},
          {"worst_polar_error", s.worst_polar_error()},
          {"measured", s.is_measured()},
          {"is_estimate", s.has_estimates()},
          {"stable", s.instability.empty()},
          {"reason", json(s.instability)},
          {"rank_one_blow_ups", s.rank_one_blow_ups},
          {"warnings", s.warnings()},
          {"by_kind", by_kind},
          {"by_matrix", list(s.scores)}};
}

Json ranking_body(const Ranking& ranking, const Sample& sample) {
  return {{"matrices", sample.total()},
          {"sample", list(sample.matrices)},
          {"singular_values_cut", sample.share_cut()},
          {"arithmetic", name_of(arithmetic_names, ranking.rules.arithmetic)},
          {"rank_one_trials", rank_one_trials},
          {"choices", list(ranking.standings, sample)}};
}

}  // namespace

Json profile_fields(const Profile& p) {
  Json blow_ups = Json::object();
  for (const auto [dtype, count] : p.rank_one) blow_ups[name_of(precision_names, dtype)] = count;
  return {{"coeffs", p.set.name},
          {"id", p.set.id()},
          {"source", json(p.set.source)},
          {"rows", list(p.set.rows)},
          {"extend", p.extend == Extend::never ? Json() : Json(name_of(extend_names, p.extend))},
          {"steps", p.schedule.size()},
          {"coefficients", list(p.schedule)},
          {"interval", json(p.inputs)},
          {"range", json(p.range())},
          {"range_by_step", list(p.outputs)},
          {"slope_at_zero", p.slope_at_zero},
          {"blows_up_from", p.stability_limit},
          {"margin", p.stability_limit - 1},
          {"reversed", list(p.reversed)},
          {"rank_one_trials", rank_one_trials},
          {"rank_one_blow_ups", blow_ups},
          {"warnings", mapped(p.hazards, &Warning::word)},
          {"advice", mapped(p.hazards, &Warning::advice)}};
}

Json list_fields(const std::vector<Profile>& profiles) {
  return {{"sets", mapped(profiles, profile_fields)}};
}

Json design_fields(const Design& design, const Profile& profile) {
  Json body{{"lower", design.lower},
            {"cushion", design.cushion},
            {"safety", design.safety},
            {"degree", static_cast<int>(design.degree)}};
  body.update(profile_fields(profile));
  return body;
}

Json ranking_fields(const Ranking& ranking, const Sample& sample) {
  std::vector<const Standing*> best;
  std::vector<const Standing*> cheapest;
  for (const Precision dtype : ranking.dtypes()) {
    append(best, ranking.best_at_each_step_count(dtype));
    if (const Standing* one = ranking.cheapest_within_limit(dtype)) cheapest.push_back(one);
  }
  Json body = ranking_body(ranking, sample);
  body["max_polar_error"] = json(ranking.rules.max_polar_error);
  body["best"] = list(best, sample);
  body["recommended"] = list(ranking.rules.max_polar_error ? cheapest : best, sample);
  return body;
}

Json fit_fields(const Fit& fit, const Sample& sample) {
  Json body{{"coefficients", fit.is_offered() ? list(fit.set->rows) : Json()},
            {"step_margin", fit.margin},
            {"protected_kinds", fit.protected_kinds},
            {"folds", fit.folds},
            {"fitted", json(fit.fitted(), sample)},
            {"held_out", json(fit.held_out(), sample)},
            {"best_rival", json(fit.best_rival(), sample)}};
  body.update(ranking_body(fit.ranking, sample));
  return body;
}

}  // namespace muonbench::coeffs
