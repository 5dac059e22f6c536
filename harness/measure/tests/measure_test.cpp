#include <set>
#include <thread>
#include <utility>

#include <boost/test/unit_test.hpp>
#include <sys/mman.h>
#include <unistd.h>

#include "harness/measure/sampler.hpp"
#include "harness/measure/statistics.hpp"
#include "harness/run/runner.hpp"
#include "harness/support/stopwatch.hpp"
#include "harness/tests/support.hpp"
#include "kernels/forwarding_device.hpp"

// None of these depends on how fast the machine is: the times are scripted.

namespace muonbench::testing {
namespace {

class ScriptedSubject final : public Subject {
 public:
  explicit ScriptedSubject(std::function<double(int)> seconds) : seconds_(std::move(seconds)) {}

  double compile_seconds = 0;

  std::vector<Outputs> compute() override { return {}; }
  double time_call(Cache cache) override {
    return std::exchange(compile_seconds, 0) +
           (cache == Cache::cold ? seconds_(cold_calls_++) : 0.01);
  }
  double time_burst(int calls) override { return 0.01 * calls; }
  void profile(const std::string& /*name*/) override {}

 private:
  std::function<double(int)> seconds_;
  int cold_calls_ = 0;
};

Sampler sampled(Subject& subject, const TimingSettings& settings) {
  Sampler sampler(settings);
  while (!sampler.is_settled() && !sampler.is_spent())
    sampler.take_round(subject, [] { return 0.002; });
  return sampler;
}

/// The CPU, but on its clock a symmetric product takes 1 ms in 4 bands and any other work 2 ms.
/// It says that it is throttled.
class ScriptedDevice final : public ForwardingDevice {
 public:
  ScriptedDevice() : ForwardingDevice(&cpu()) {}

  std::vector<std::string> ranges;
  int flushes = 0;

  void multiply(const Product& product) override {
    seconds_ += product.symmetric && product.plan.bands == 4 ? 1e-3 : 2e-3;
    if (product.out.rows <= 128) inner().multiply(product);  // not the yardstick or the ceiling
  }
  Work record(const Work& work) override { return work; }
  double time(const Work& work) override {
    seconds_ = 0;
    work();
    return std::max(seconds_, 1e-3);
  }
  void flush_cache() override { ++flushes; }
  void profile(const std::string& name, const Work& work) override {
    ranges.push_back(name);
    work();
  }
  Sensors read_sensors() override {
    return {.clock_mhz = 1500, .temperature_celsius = 80, .throttled = true};
  }

 private:
  double seconds_ = 0;
};

struct ScriptedRun {
  ScriptedRun(const std::string& flags, const RunOptions& options) {
    auto owned = std::make_unique<ScriptedDevice>();
    const ScriptedDevice& device = *owned;
    Devices devices;
    devices.adopt({"cpu"}, std::move(owned));
    Bench bench(devices, options);
    run_cases(
        cases_of("min-time=0 " + flags), bench,
        {[&](const Case& c) { order += c.id.find("standard") != std::string::npos ? 'a' : 'b'; },
         [&](const Result& result) { results.push_back(result); }});
    ranges = device.ranges;
  }

  std::vector<Result> results;
  std::string order;
  std::vector<std::string> ranges;
};

BOOST_AUTO_TEST_SUITE(measure)

BOOST_AUTO_TEST_CASE(quartiles_interpolate) {
  const Summary summary = summarise({4, 1, 3, 2});
  BOOST_TEST((std::vector{summary.min, summary.q1, summary.median, summary.q3}) ==
             (std::vector{1.0, 1.75, 2.5, 3.25}));
}

BOOST_AUTO_TEST_CASE(a_steady_subject_settles_after_three_rounds_with_a_yardstick_for_each_sample) {
  ScriptedSubject subject([](int) { return 0.005; });
  const Sampler sampler = sampled(subject, {0, 1e6});
  BOOST_TEST(sampler.samples_ms() == std::vector<double>(9, 5));
  BOOST_TEST(sampler.yardstick_ms() == std::vector<double>(9, 2));
}

BOOST_AUTO_TEST_CASE(compiling_does_not_use_up_the_time_for_samples) {
  ScriptedSubject subject([](int) { return 0.005; });
  subject.compile_seconds = 2e6;
  BOOST_TEST(sampled(subject, {0, 1e6}).is_settled());
}

BOOST_AUTO_TEST_CASE(a_noisy_subject_is_sampled_longer_but_not_for_ever) {
  ScriptedSubject subject([](int call) { return 0.001 * (1 + call % 7); });
  const Sampler sampler = sampled(subject, {0, 1e6});
  BOOST_TEST(sampler.samples_ms().size() >= 300);
  BOOST_TEST(is_noisy(sampler.samples_ms()));
  BOOST_TEST(sampled(subject, {0, 0}).samples_ms().size() == 1);
}

BOOST_AUTO_TEST_CASE(steady_samples_do_not_settle_until_the_yardstick_is_calm) {
  ScriptedSubject subject([](int) { return 0.005; });
  Sampler sampler({0, 1e6});
  int calls = 0;
  while (!sampler.is_settled() && !sampler.is_spent())
    sampler.take_round(subject, [&] {
      ++calls;
      return calls <= 30 && calls % 2 == 0 ? 0.01 : 0.002;
    });
  BOOST_TEST(sampler.is_settled());
  BOOST_TEST(sampler.samples_ms().size() >= 35);
}

BOOST_AUTO_TEST_CASE(a_rested_device_works_at_most_a_fifth_of_the_time) {
  const Stopwatch watch;
  std::vector<double> starts;
  ScriptedSubject subject([&](int) {
    starts.push_back(watch.seconds());
    return 0.001;
  });
  Sampler({0, 1e6}).take_round(subject, [] { return 0.002; }, Pace::rested);
  BOOST_TEST(starts.at(2) - starts.at(1) >= 4 * 0.003);
}

BOOST_AUTO_TEST_CASE(an_error_in_a_sample_comes_out_of_the_timing_loop) {
  ScriptedSubject subject([](int) -> double { throw DeviceError("lost"); });
  BOOST_CHECK_THROW(sampled(subject, {}), DeviceError);
}

BOOST_AUTO_TEST_CASE(a_run_tunes_alternates_and_probes, *boost::unit_test::tolerance(1e-9)) {
  const ScriptedRun run("shape=64x96 variant=standard,symmetric max-time=1000", {});
  BOOST_TEST(run.order == "ababab");  // each has three rounds, the first with its check
  const Result& standard = run.results.at(0);
  const Result& symmetric = run.results.at(1);
  BOOST_TEST((symmetric.verdict.status == Status::pass));
  BOOST_TEST(symmetric.plan.value_or(Plan{}).of(Role::gram).bands == 4);
  std::set<int> bands;
  for (const auto& [role, result, depth, plan, seconds] : symmetric.candidates) {
    if (role != Role::gram) continue;
    BOOST_TEST((result.rows == 64 && depth == 96));
    BOOST_TEST(seconds.value_or(0) == (plan.bands == 4 ? 1e-3 : 2e-3));
    bands.insert(plan.bands);
  }
  BOOST_TEST((bands.contains(1) && bands.contains(4)));
  BOOST_TEST(summarise(symmetric.samples_ms).median == 20.0);
  BOOST_TEST(standard.time_ratio.value_or(0) == 1.5);
  BOOST_TEST(symmetric.phases.value_or(PhaseTimes{}).update == 10.0);
  BOOST_TEST(symmetric.sensors.clock_mhz.value_or(0) == 1500.0);
  BOOST_TEST(symmetric.verdict.warnings.at(0).word == "throttled");
}

BOOST_AUTO_TEST_CASE(without_tuning_the_plan_is_the_devices_own) {
  const ScriptedRun run("shape=64x96 variant=symmetric", {.timing = false});
  BOOST_TEST(run.results.at(0).plan.value_or(Plan{}).of(Role::gram).bands == 1);
  BOOST_TEST(run.results.at(0).samples_ms.empty());
}

BOOST_AUTO_TEST_CASE(profiling_runs_each_case_once_under_its_id) {
  const ScriptedRun run("kernel=ns,lion shape=16x24",
                        {.verify = false, .timing = false, .profile = true});
  BOOST_TEST(run.ranges == (std::vector{run.results.at(0).c.id, run.results.at(1).c.id}));
}

BOOST_AUTO_TEST_CASE(warming_up_and_timing_leave_no_step_in_what_is_judged) {
  const Case c = case_of("kernel=adamw shape=100");
  const Input input = load(*c.input);
  BuiltinSubject subject(cpu(), c, input, {});
  subject.time_burst(7);
  BOOST_TEST(subject.compute().front().result == evaluate(cpu(), c).outputs.result);
}

BOOST_AUTO_TEST_CASE(a_steps_memory_is_its_parameters_gradient_and_state) {
  const Case c = case_of("kernel=adamw shape=100 dtype=bf16");
  const Input input = load(*c.input);
  std::vector<std::size_t> sizes;
  for (const Bytes array : BuiltinSubject(cpu(), c, input, {}).memory())
    sizes.push_back(array.size());
  BOOST_TEST(sizes == (std::vector<std::size_t>{200, 200, 400, 400}));
}

BOOST_AUTO_TEST_CASE(a_steps_yardstick_reads_its_very_pages_in_the_same_state_of_the_cache) {
  constexpr std::size_t size = 2 << 20;
  for (const Cache cache : {Cache::cold, Cache::warm}) {
    void* fresh = mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const auto untouched_pages = [&] {
      std::vector<unsigned char> resident(size / getpagesize());
      BOOST_REQUIRE(mincore(fresh, size, resident.data()) == 0);
      return std::ranges::count(resident, 0);
    };
    ScriptedDevice device;
    const Yardstick yardstick(PlainWork(device), {Bytes(static_cast<std::byte*>(fresh), size)},
                              cache);
    BOOST_TEST(untouched_pages() > 0);
    static_cast<void>(yardstick.time());
    BOOST_TEST(untouched_pages() == 0);
    BOOST_TEST(device.flushes == (cache == Cache::cold ? 1 : 0));
    munmap(fresh, size);
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace muonbench::testing
