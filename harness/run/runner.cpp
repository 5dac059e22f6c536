#include "harness/run/runner.hpp"

#include <span>

#include <fmt/core.h>

#include "harness/measure/statistics.hpp"
#include "harness/report/row/row.hpp"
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

/// The cases with one comparison key, and a trial for each that has its verdict.
struct TimedRace {
  Cases cases;
  std::vector<Trial> trials{};

  [[nodiscard]] bool is_over() const {
    return trials.size() == cases.size() && std::ranges::none_of(trials, &Trial::wants_time);
  }
};

// A timing batch is the races that take their rounds of timing in turn. It is kept small, since a
// kill loses the whole of it.
std::vector<TimedRace> next_timing_batch(Cases cases, const Bench& bench) {
  const std::size_t wanted = bench.times(cases.front()) ? 4 : 1;
  std::vector<TimedRace> races;
  for (std::size_t taken = 0; taken < wanted && taken < cases.size();
       taken += races.back().cases.size()) {
    const Cases rest = cases.subspan(taken);
    races.push_back({rest.first(
        bench.times(rest.front()) ? run_length(rest, std::mem_fn(&Case::comparison_key)) : 1)});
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
    if (result.verdict.has_warning(left_out_warning)) continue;  // it does less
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

// A case has its first round at once, so that it has a time even if a later one never ends.
void start(TimedRace& race, Bench& bench, LoadedInput& loaded, const RunObserver& observer) {
  for (const Case& c : race.cases) {
    throw_if_interrupted();
    observer.working(c);
    Trial trial(c, bench, loaded);
    trial.check();
    Trial& checked = race.trials.emplace_back(std::move(trial));
    if (checked.can_time()) checked.time_round();
  }
}

// All of a race go on while one of them wants to, so that they see the same spells of the machine.
void time_round(TimedRace& race, const RunObserver& observer) {
  if (race.is_over()) return;
  for (std::size_t i = 0; i < race.cases.size(); ++i) {
    observer.working(race.cases[i]);
    if (race.trials[i].can_time()) race.trials[i].time_round();
  }
}

void hand_over(TimedRace& race, AdamwRatios& ratios, const RunObserver& observer) {
  const bool is_over = race.is_over();
  std::vector<Result> results =
      mapped(race.trials, [](Trial& trial) { return std::move(trial).finish(); });
  set_time_ratios(results);
  for (Result& result : results) {
    if (!is_over && result.verdict.status <= Status::useless) {
      result.verdict.warn(
          std::string(interrupted_warning),
          "the run was stopped before this case had all its samples; --resume measures it again");
    }
    ratios.set(result);
    observer.finished(result);
  }
}

void run_timing_batch(std::vector<TimedRace>& races, Bench& bench, LoadedInput& loaded,
                      AdamwRatios& ratios, const RunObserver& observer) {
  std::exception_ptr interruption;
  try {
    for (TimedRace& race : races) start(race, bench, loaded, observer);
    while (!std::ranges::all_of(races, &TimedRace::is_over)) {
      for (TimedRace& race : races) time_round(race, observer);
    }
  } catch (const Interrupted&) {
    interruption = std::current_exception();
  }
  for (TimedRace& race : races) hand_over(race, ratios, observer);
  if (interruption) std::rethrow_exception(interruption);
}

}  // namespace

void run_cases(const std::vector<Case>& cases, Bench& bench, const RunObserver& observer) {
  for (Cases rest = cases; !rest.empty();) {
    Cases sharing = rest.first(run_length(rest, [](const Case& c) { return c.input.get(); }));
    rest = rest.subspan(sharing.size());
    LoadedInput loaded(*sharing.front().input);
    AdamwRatios ratios;
    while (!sharing.empty()) {
      std::vector<TimedRace> timing_batch = next_timing_batch(sharing, bench);
      run_timing_batch(timing_batch, bench, loaded, ratios, observer);
      for (const TimedRace& race : timing_batch) sharing = sharing.subspan(race.cases.size());
    }
  }
}

}  // namespace muonbench
