#include "harness/run/runner.hpp"

#include <span>

#include <fmt/core.h>

#include "harness/measure/statistics.hpp"
#include "harness/run/trial.hpp"
#include "harness/support/interrupt.hpp"

namespace muonbench {
namespace {

using Cases = std::span<const Case>;

// The length of the run of cases, from the first on, that `key` cannot tell apart.
template <class Key>
std::size_t run_length(Cases cases, Key key) {
  const auto first = key(cases.front());
  return std::ranges::find_if(cases, [&](const Case& c) { return key(c) != first; }) -
         cases.begin();
}

// A race is the cases with one comparison key, and a timing batch the races that take their rounds
// of timing in turn. It is kept small, since a kill loses the whole of it.
std::vector<Cases> next_timing_batch(Cases cases, const Bench& bench) {
  const std::size_t wanted = bench.times(cases.front()) ? 4 : 1;
  std::vector<Cases> races;
  for (std::size_t taken = 0; taken < wanted && taken < cases.size();
       taken += races.back().size()) {
    const Cases rest = cases.subspan(taken);
    races.push_back(rest.first(
        bench.times(rest.front()) ? run_length(rest, std::mem_fn(&Case::comparison_key)) : 1));
  }
  return races;
}

// Each time over that of our fastest kernel in the race.
void set_time_ratios(std::vector<Result>& race) {
  double ours = HUGE_VAL;
  for (const Result& result : race) {
    if (result.c.implementation->is_ours() && !result.samples_ms.empty())
      ours = std::min(ours, summarise(result.samples_ms).median);
  }
  for (Result& result : race) {
    if (race.size() > 1 && ours < HUGE_VAL && !result.samples_ms.empty())
      result.time_ratio = summarise(result.samples_ms).median / ours;
  }
}

/// Gives each time on a model as a multiple of AdamW's by the same means, which comes first.
class AdamwRatios {
 public:
  void set(Result& result) {
    if (!result.c.input->model || result.samples_ms.empty()) return;
    const std::string means = fmt::format("{} {} {}", result.c.device.name(),
                                          result.c.implementation->name, result.c.is_parallel());
    const double median = summarise(result.samples_ms).median;
    if (result.c.is_model_baseline()) medians_.try_emplace(means, median);
    if (medians_.contains(means)) result.adamw_ratio = median / medians_.at(means);
  }

 private:
  std::map<std::string, double> medians_;
};

// All of a race go on while one of them wants to, so that they see the same spells of the machine.
bool time_round(Cases race, std::vector<Trial>& trials, const RunObserver& observer) {
  if (std::ranges::none_of(trials, &Trial::wants_time)) return false;
  for (std::size_t i = 0; i < race.size(); ++i) {
    observer.working(race[i]);
    if (trials[i].can_time()) trials[i].time_round();
  }
  return true;
}

void run_timing_batch(const std::vector<Cases>& races, Bench& bench, LoadedInput& loaded,
                      AdamwRatios& ratios, const RunObserver& observer) {
  std::vector<std::vector<Trial>> trials(races.size());
  for (std::size_t i = 0; i < races.size(); ++i) {
    for (const Case& c : races[i]) {
      throw_if_interrupted();
      observer.working(c);
      trials[i].emplace_back(c, bench, loaded).check();
    }
  }
  for (bool any = true; any;) {
    any = false;
    for (std::size_t i = 0; i < races.size(); ++i)
      any = time_round(races[i], trials[i], observer) || any;
  }
  for (std::vector<Trial>& race : trials) {
    std::vector<Result> results =
        mapped(race, [](Trial& trial) { return std::move(trial).finish(); });
    set_time_ratios(results);
    for (Result& result : results) {
      ratios.set(result);
      observer.finished(result);
    }
  }
}

}  // namespace

void run_cases(const std::vector<Case>& cases, Bench& bench, const RunObserver& observer) {
  for (Cases rest = cases; !rest.empty();) {
    Cases sharing = rest.first(run_length(rest, [](const Case& c) { return c.input.get(); }));
    rest = rest.subspan(sharing.size());
    LoadedInput loaded(*sharing.front().input);
    AdamwRatios ratios;
    while (!sharing.empty()) {
      const std::vector<Cases> timing_batch = next_timing_batch(sharing, bench);
      run_timing_batch(timing_batch, bench, loaded, ratios, observer);
      for (const Cases race : timing_batch) sharing = sharing.subspan(race.size());
    }
  }
}

}  // namespace muonbench
