#include "harness/measure/sampler.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <exception>
#include <thread>

#include <benchmark/benchmark.h>

#include "harness/measure/statistics.hpp"
#include "harness/support/interrupt.hpp"
#include "harness/support/stopwatch.hpp"

namespace muonbench {
namespace {

constexpr int most_in_a_round = 50;
constexpr std::size_t enough_samples = 300;
constexpr double warm_up_seconds = 0.003;

/// Keeps each repetition's times. Google Benchmark's own reporters print bare NaN and hide errors.
class Collector final : public benchmark::BenchmarkReporter {
 public:
  Collector(std::vector<double>& samples_ms, std::vector<double>& yardstick_ms)
      : samples_ms_(&samples_ms), yardstick_ms_(&yardstick_ms) {}

  bool ReportContext(const Context& /*context*/) override { return true; }
  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.run_type != Run::RT_Iteration || !run.counters.contains("yardstick_ms")) continue;
      samples_ms_->push_back(run.GetAdjustedRealTime());
      yardstick_ms_->push_back(run.counters.at("yardstick_ms"));
    }
  }

 private:
  std::vector<double>* samples_ms_;
  std::vector<double>* yardstick_ms_;
};

}  // namespace

// The device then works a fifth of the time. A cap acts within a long call, on any kernel alike, so
// there the rest need only let the clock recover.
void rest_after(double busy_seconds) {
  constexpr double longest_rest = 0.2;
  std::this_thread::sleep_for(
      std::chrono::duration<double>(std::min(4 * busy_seconds, longest_rest)));
}

Sampler::Sampler(const TimingSettings& settings, bool is_for_baseline)
    : settings_(settings), least_rounds_(is_for_baseline ? 7 : 3) {}

int Sampler::samples_for_round(double call_seconds) const {
  // The first round is short, and shows what a sample costs with its flush and yardstick.
  const double each = samples_ms_.empty()
                          ? call_seconds
                          : sampling_seconds_ / static_cast<double>(samples_ms_.size());
  double wanted = 3;
  if (rounds_ > 0)
    wanted = std::max(wanted, std::ceil((settings_.at_least() - seconds_) /
                                        std::max(1, least_rounds_ - rounds_) / each));
  if (rounds_ >= least_rounds_)
    wanted = std::max(wanted, static_cast<double>(samples_ms_.size()) / 3);
  const double affordable =
      (settings_.at_most() - seconds_) / std::max(1, least_rounds_ - rounds_) / each;
  return static_cast<int>(std::clamp<double>(std::min(wanted, affordable), 1, most_in_a_round));
}

void Sampler::take_round(Subject& subject, const std::function<double()>& time_yardstick,
                         Pace pace) {
  const double call_seconds = subject.time_call(Cache::warm);
  const Stopwatch watch;
  while (call_seconds + watch.seconds() < warm_up_seconds) subject.time_call(Cache::warm);

  const Stopwatch sampling;
  double busy_seconds = call_seconds + watch.seconds();
  std::exception_ptr failure;  // none may pass through the library
  const auto repetition = [&](benchmark::State& state) {
    for ([[maybe_unused]] auto iteration : state) {
      if (failure) continue;
      try {
        throw_if_interrupted();
        if (pace == Pace::rested) rest_after(busy_seconds);
        const double sample = subject.time_call(settings_.cache);
        const double yardstick = time_yardstick();
        state.SetIterationTime(sample);
        state.counters["yardstick_ms"] = yardstick * 1e3;
        busy_seconds = sample + yardstick;
      } catch (...) {
        failure = std::current_exception();
      }
    }
  };
  // A sample is one repetition of one call. Under manual time, the library's own search for a count
  // of iterations would have no bound on the wall time.
  benchmark::RegisterBenchmark("case", repetition)
      ->UseManualTime()
      ->Unit(benchmark::kMillisecond)
      ->Iterations(1)
      ->Repetitions(samples_for_round(call_seconds));
  Collector collector(samples_ms_, yardstick_ms_);
  benchmark::RunSpecifiedBenchmarks(&collector, "case");
  benchmark::ClearRegisteredBenchmarks();
  if (failure) std::rethrow_exception(failure);
  sampling_seconds_ += sampling.seconds();
  // The very first call may compile, which must not use up the case's time.
  seconds_ += rounds_ == 0 ? std::min(call_seconds, samples_ms_.back() / 1e3) : call_seconds;
  seconds_ += watch.seconds();
  ++rounds_;
}

// On a busy machine the samples can agree with each other and all be too long.
bool Sampler::is_settled() const {
  return rounds_ >= least_rounds_ && seconds_ >= settings_.at_least() && !is_noisy(samples_ms_) &&
         calm_samples(yardstick_ms_).size() >= least_samples;
}

bool Sampler::is_spent() const {
  return rounds_ > 0 && (seconds_ >= settings_.at_most() || (samples_ms_.size() >= enough_samples &&
                                                             seconds_ >= settings_.at_least()));
}

}  // namespace muonbench
