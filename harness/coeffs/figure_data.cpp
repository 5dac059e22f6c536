#include "harness/coeffs/figure_data.hpp"

#include <cmath>
#include <set>

#include <fmt/core.h>

#include "harness/measure/statistics.hpp"
#include "kernels/support/lists.hpp"

namespace muonbench::coeffs {
namespace {

using Standings = std::vector<const Standing*>;

constexpr int usual_steps = 5;
constexpr int most_steps_followed = 32;  // each point of the way is estimated from the start

ErrorPoint point_of(int steps, const std::vector<double>& errors, bool is_estimate) {
  const Summary spread = summarise(errors);
  return {steps, {mean_of(errors), is_estimate}, spread.q1, spread.q3};
}

ErrorPoint part_way(const Standing& standing, int steps, const Sample& sample) {
  Schedule schedule = standing.spec_for(sample, 0).schedule;
  schedule.resize(steps);
  const auto error_on = [&](const SampledMatrix& matrix) {
    return expected_polar_error(matrix.spectra.at(standing.choice.norm()), schedule,
                                standing.choice.dtype, standing.arithmetic);
  };
  return point_of(steps, mapped(sample.matrices, error_on), true);
}

// `standings` are of one set, by steps.
Curve curve_of(const Standings& standings, bool is_part_way, const Sample& sample) {
  const Standing& first = *standings.front();
  Curve curve{first.choice.coeffs().name};
  for (int steps = 1; is_part_way && steps < first.choice.steps(); ++steps)
    curve.points.push_back(part_way(first, steps, sample));
  for (const Standing* s : standings)
    curve.points.push_back(point_of(s->choice.steps(), s->polar_errors(), s->has_estimates()));
  std::erase_if(curve.points, [](const ErrorPoint& p) { return !std::isnormal(p.mean.value); });
  const auto distance = [](const Standing* s) { return std::abs(s->choice.steps() - usual_steps); };
  curve.response = std::ranges::min(standings, {}, distance)->spec_for(sample, 0).schedule;
  return curve;
}

// `field` is by steps and then by error. Each list is one set's standings.
std::vector<Standings> sets_to_draw(const Standings& field, const Sample& sample) {
  std::vector<Standings> sets;
  std::map<const CoefficientSet*, int> best_place;
  std::map<int, int> built_in_ahead;  // by steps
  for (const Standing* s : field) {
    const int place = s->choice.coeffs().source.empty() ? 0 : built_in_ahead[s->choice.steps()]++;
    int& best = best_place.try_emplace(s->choice.recurrence().coeffs.get(), place).first->second;
    best = std::min(best, place);
    const auto set =
        std::ranges::find(sets, s->choice.recurrence().coeffs,
                          [](const Standings& one) { return one[0]->choice.recurrence().coeffs; });
    (set == sets.end() ? sets.emplace_back() : *set).push_back(s);
  }
  const auto is_users = [](const Standings& set) { return set[0]->choice.coeffs().source.empty(); };
  std::ranges::stable_sort(sets, {}, [&](const Standings& set) {
    const CoefficientSet* coeffs = set[0]->choice.recurrence().coeffs.get();
    return std::tuple(!is_users(set), best_place[coeffs] > 0,
                      best_place[coeffs] > 0 && coeffs->name != "simple", best_place[coeffs]);
  });

  // A built-in set that repeats another's schedules would hide behind it.
  std::vector<Schedule> seen;
  std::erase_if(sets, [&](const Standings& set) {
    const std::size_t before = seen.size();
    for (const Standing* s : set) {
      Schedule schedule = s->spec_for(sample, 0).schedule;
      if (std::ranges::count(seen, schedule) == 0) seen.push_back(std::move(schedule));
    }
    return seen.size() == before && !is_users(set);
  });
  const auto users = static_cast<std::size_t>(std::ranges::count_if(sets, is_users));
  if (sets.size() > most_curves) sets.resize(std::clamp<std::size_t>(users + 3, 5, most_curves));
  return sets;
}

// A set keeps its style from one comparison to the next, as far as there are enough.
void assign_styles(std::vector<Comparison>& comparisons) {
  std::map<std::string, std::size_t> usual;
  for (Comparison& comparison : comparisons) {
    std::set<std::size_t> free;
    for (std::size_t style = 0; style < most_curves; ++style) free.insert(style);
    std::vector<Curve*> waiting;
    for (Curve& curve : comparison.curves) {
      curve.style = usual.try_emplace(curve.name, usual.size()).first->second;
      if (free.erase(curve.style) == 0) waiting.push_back(&curve);
    }
    for (Curve* curve : waiting) curve->style = free.extract(free.begin()).value();
  }
}

}  // namespace

std::vector<Comparison> comparisons_of(const Ranking& ranking, const Sample& sample) {
  std::map<std::tuple<Precision, std::optional<Variant>, Norm>, Standings> fields;
  for (const Standing& s : ranking.standings) {
    Standings& field = fields[{s.choice.dtype, s.choice.recurrence().variant, s.choice.norm()}];
    if (s.is_sound() && s.sets.empty()) field.push_back(&s);
  }
  const bool is_part_way = std::ranges::all_of(ranking.standings, [&](const Standing& s) {
    const int steps = s.choice.steps();
    return steps <= most_steps_followed && steps == ranking.standings.front().choice.steps();
  });

  std::vector<Comparison> comparisons;
  for (const auto& [key, field] : fields) {
    const auto [dtype, variant, norm] = key;
    Comparison& one = comparisons.emplace_back(
        fmt::format("{}, {}, {}{}", name_of(precision_names, dtype),
                    name_of(arithmetic_names, ranking.rules.arithmetic), name_of(all_norms, norm),
                    variant ? ", " + name_of(variant_names, variant) : ""),
        is_part_way);
    for (const Standings& set : sets_to_draw(field, sample))
      one.curves.push_back(curve_of(set, is_part_way, sample));
    for (const SampledMatrix& matrix : sample.matrices) {
      const std::vector<double>& values = matrix.spectra.at(norm).values;
      one.singular_values.insert(one.singular_values.end(), values.begin(),
                                 values.begin() + matrix.rank);
    }
  }
  assign_styles(comparisons);
  return comparisons;
}

}  // namespace muonbench::coeffs
