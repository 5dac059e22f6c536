#include "harness/subjects/worker_subject.hpp"

#include <cmath>

#include <sched.h>

#include "harness/subjects/meter.hpp"
#include "harness/subjects/requests.hpp"

namespace muonbench {
namespace {

using nlohmann::json;

// What the marks may enclose besides the call: the worker's own code, and in a timed call on a GPU
// the wait that lets the host queue its launches.
constexpr double host_overhead = 100e-6;
constexpr double timed_gpu_overhead = 6e-3;
constexpr double gpu_wait_overhead = 30e-6;

class WorkerSubject final : public Subject {
 public:
  WorkerSubject(Worker& worker, Device& device, const Case& c, const Input& input,
                TimedCheck& check)
      : worker_(&worker),
        device_(&device),
        input_(&input),
        check_(&check),
        is_library_(c.implementation->kind == Implementation::Kind::library),
        allows_overwrite_(c.settings->allows_overwrite),
        is_guarded_(c.settings->is_guarded &&
                    c.implementation->kind == Implementation::Kind::python),
        elements_(c.shape().elements()),
        steps_to_count_(steps_to_count(c)) {
    json request = is_library_ ? library_case(c) : python_case(c, device.info());
    request["do"] = "prepare";
    worker.hold(input);
    const json answer = worker.ask({request}).fields;
    worker.suspend();
    version_ = answer.value("version", "");
    number_ = answer.at("case");
    // An optimizer class may use up .grad, as PyTorch's own SGD does.
    allows_overwrite_ |= answer.value("is_class", false);
  }

  ~WorkerSubject() override {
    try {
      if (worker_->is_running()) ask_once("release");
    } catch (...) {  // NOLINT(bugprone-empty-catch): the worker has been ended, which frees as much
    }
  }

  std::vector<Outputs> compute() override {
    Worker::Scenario scenario{{start_event(check_->kept_positions())}};
    if (is_guarded_) scenario.events.front().fields["guarded"] = true;
    for (std::size_t i = 0; i < check_->calls_in_a_pass(); ++i)
      scenario.events.emplace_back(step_event(i)).fields["watched"] = true;
    std::vector<Worker::Answer> answers = worker_->play(scenario);

    Outputs outputs;
    check_->start_verified_pass();
    for (Worker::Answer& answer : std::span(answers).subspan(1)) {
      if (outputs.fault.empty()) outputs.fault = answer.fields.value("fault", "");
      if (outputs.fault.empty() && !allows_overwrite_ &&
          answer.fields.value("overwrote_input", false))
        outputs.fault = "the kernel overwrote its input";
      check_->record(std::move(answer.values));
    }
    outputs.result = ask_once("result").values;
    const bool has_result = !outputs.result.empty();
    outputs.result.resize(elements_);
    if (has_result && !check_->record_result(outputs.result) && outputs.fault.empty())
      outputs.fault =
          "the result changed after the call had returned; wait for threads and streams before "
          "returning";
    next_call_ = 0;
    return only(std::move(outputs));
  }

  double time_call(Cache cache) override { return timed_call(cache, json::object()).seconds; }
  // Cores differ in speed, and each worker would keep to its own.
  double time_undisturbed(Cache cache) override {
    const auto [seconds, busy] = timed_call(cache, {{"core", sched_getcpu()}});
    return device_->info().is_host && busy > 0 ? std::min(seconds, busy) : seconds;
  }

  std::optional<double> time_own_yardstick(Cache cache) override {
    if (!is_library_ || !device_->info().is_host) return std::nullopt;
    return ask_once("yardstick", {{"cold", cache == Cache::cold}}).fields.at("seconds");
  }
  double time_burst(int calls) override {
    return repeat("burst", {{"calls", calls}}).at("seconds");
  }
  Counts count() override {
    const auto measure = [&](const char* what) {
      Worker::Scenario scenario{{start_event(check_->kept_positions())}};
      scenario.events.push_back({{{"do", "meter"}, {"case", number_}, {"what", what}}});
      for (int step = 0; step < steps_to_count_; ++step) {
        const std::size_t source = 1 + step % check_->calls_in_a_pass();
        scenario.events.push_back({{{"do", "measure"}, {"source", source}}});
      }
      scenario.events.push_back({{{"do", "meter"}}});
      const std::vector<Worker::Answer> answers = worker_->play(scenario);
      worker_->suspend();
      return std::vector(answers.begin() + 2, answers.end() - 1);
    };
    next_call_ = 0;
    return counts_from(measure, device_->info());
  }
  void profile(const std::string& name) override { repeat("profile", {{"name", name}}); }
  [[nodiscard]] std::string version() const override { return version_; }

 private:
  Worker::Answer ask_once(const char* what, json request = {}) {
    request["do"] = what;
    request["case"] = number_;
    Worker::Answer answer = worker_->ask({std::move(request)});
    worker_->suspend();
    return answer;
  }

  [[nodiscard]] Worker::Event start_event(const std::vector<Index>& positions,
                                          const Variation* variation = nullptr) const {
    Worker::Event event{{{"do", "start"}, {"case", number_}},
                        {check_->captures_all() ? Bytes() : bytes_in(positions)}};
    if (variation == nullptr) return event;
    event.fields["unit"] = variation->lengths;
    for (const auto& [origins, signs] : variation->sides)
      event.arrays.insert(event.arrays.end(), {bytes_in(origins), bytes_in(signs)});
    return event;
  }

  // The gradients follow the parameters in the input that the worker holds.
  [[nodiscard]] Worker::Event step_event(std::size_t call) const {
    const std::size_t source = input_->gradients.empty() ? 0 : call + 1;
    return {{{"do", "step"}, {"case", number_}, {"source", source}}};
  }

  // The next `count` calls, each on new contents. `fields` and the answer are those of the last.
  // The answer gains the "marked_seconds", by the system's clock and not the worker's.
  json varied_calls(std::size_t count, const json& fields = json::object()) {
    struct Call {
      std::shared_ptr<const TimedCheck::Pass> pass;
      std::size_t number;
      std::size_t event;
    };
    std::vector<Call> calls;
    Worker::Scenario scenario{.without_pause = true};
    for (; calls.size() < count; next_call_ = (next_call_ + 1) % check_->calls_in_a_pass()) {
      if (next_call_ == 0) {
        pass_ = std::make_shared<TimedCheck::Pass>(check_->new_pass());
        scenario.events.push_back(start_event(pass_->positions, &pass_->variation));
      }
      calls.push_back({pass_, next_call_, scenario.events.size()});
      scenario.events.push_back(step_event(next_call_));
    }
    scenario.events.back().fields.update(fields);
    std::vector<Worker::Answer> answers = worker_->play(scenario);
    constexpr std::size_t marks_of_a_call = 2;
    answers.back().fields["marked_seconds"] =
        worker_->start().marked_seconds(marks_of_a_call * (count - 1));
    for (const auto& [pass, number, event] : calls) {
      if (answers[event].fields.contains("untimed"))
        throw CannotBeTimed(answers[event].fields.value("untimed", ""));
      if (const std::string fault = answers[event].fields.value("fault", ""); !fault.empty())
        throw WrongTimedCall("in a timed call, " + fault);
      check_->check(*pass, number, answers[event].values);
      ++calls_;
    }
    return std::move(answers.back().fields);
  }

  // An optimizer's first step does, `ahead` calls from now.
  [[nodiscard]] bool makes_state(std::size_t ahead = 0) const {
    const std::size_t pass = check_->calls_in_a_pass();
    return pass > 1 && (next_call_ + ahead) % pass == 0;
  }

  // Events time one stream. However a kernel spreads its work over others, it takes at least as
  // long as the whole GPU stays busy after the call has returned.
  void untimed_call() {
    const bool sets_up = calls_ == 0 || makes_state();
    const double wait = varied_calls(1).at("marked_seconds");
    if (!sets_up && !device_->info().is_host)
      least_gpu_wait_ = std::min(least_gpu_wait_.value_or(wait), wait);
  }

  struct Time {
    double seconds;
    double busy_seconds;  ///< 0 where it is not known
  };

  Time timed_call(Cache cache, json request) {
    device_->release_threads();
    // The process was frozen, and waking its threads would show in a short call. A library shares
    // its threads with the flush, which wakes them.
    const bool is_host = device_->info().is_host;
    const double shows_below = is_library_ && cache == Cache::cold ? 0.2e-3 : 50e-3;
    const bool is_short = is_host && last_seconds_ < shows_below;
    std::size_t untimed = is_short || !is_host ? 1 : 0;
    if (makes_state(untimed)) ++untimed;
    // Even a short sleep between calls would show in it.
    for (; untimed > 0 && !is_short; --untimed) untimed_call();
    request.update({{"timed", true}, {"cold", cache == Cache::cold}});
    const json answer = varied_calls(untimed + 1, request);
    worker_->suspend();

    const double by_our_clock =
        answer.at("marked_seconds").get<double>() - (is_host ? host_overhead : timed_gpu_overhead);
    last_seconds_ = std::max({answer.at("seconds").get<double>(), by_our_clock,
                              least_gpu_wait_.value_or(0) - gpu_wait_overhead, 1e-9});
    return {last_seconds_, answer.value("busy_seconds", 0.0)};
  }

  // Calls on the same contents, which give no sample. Whatever compiles does so before them.
  json repeat(const char* what, json request) {
    untimed_call();
    next_call_ = 0;
    return ask_once(what, std::move(request)).fields;
  }

  Worker* worker_;
  Device* device_;
  const Input* input_;
  TimedCheck* check_;
  bool is_library_;
  bool allows_overwrite_;
  bool is_guarded_;
  Index elements_;
  int steps_to_count_;
  std::string version_;
  int number_ = 0;  ///< by which the worker knows the case
  std::shared_ptr<const TimedCheck::Pass> pass_;
  std::size_t next_call_ = 0;  ///< of the pass
  int calls_ = 0;
  double last_seconds_ = HUGE_VAL;
  std::optional<double> least_gpu_wait_;
};

}  // namespace

std::unique_ptr<Subject> worker_subject(Worker& worker, Device& device, const Case& c,
                                        const Input& input, TimedCheck& check) {
  return std::make_unique<WorkerSubject>(worker, device, c, input, check);
}

}  // namespace muonbench
