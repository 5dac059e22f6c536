#include "harness/run/trial.hpp"

#include <fmt/core.h>

#include "harness/judge/gpu_reference.hpp"
#include "harness/measure/statistics.hpp"
#include "harness/report/row/row.hpp"
#include "harness/run/memory_need.hpp"
#include "harness/run/saved_results.hpp"
#include "harness/run/tensor_list.hpp"
#include "harness/subjects/requests.hpp"
#include "harness/subjects/summed.hpp"
#include "harness/support/interrupt.hpp"
#include "harness/support/stopwatch.hpp"
#include "harness/sweep/parts.hpp"
#include "kernels/support/errors.hpp"

namespace muonbench {
namespace {

// The exit code counts a skipped case if it has one of these warnings.
void warn_too_big(Verdict& verdict) {
  verdict.warn("too_big", "use a smaller case, or leave it out");
}
void warn_declined(Verdict& verdict) {
  verdict.warn("declined", "choose the cases that your kernel takes, as with --kernel and --dtype");
}

std::string name_of_part(const Case& part) {
  if (part.is_matrix_optimizer()) return dims_text({part.shape().rows, part.shape().cols});
  return fmt::format("{}'s tensors", part.kernel_name());
}

// A function is told when it is to be the fallback, and how a model stores its weights. A class
// cannot be told either.
void fit_to_class(std::vector<Case>& parts) {
  std::erase_if(parts, std::not_fn(&Case::is_matrix_optimizer));
  for (Case& part : parts) {
    InputSource source = *part.input;
    source.weights = part.settings->routing.weights;
    part.input = std::make_shared<const InputSource>(std::move(source));
  }
}

// Why the device's measured ceiling rules the result's time out, or nothing.
std::string why_too_fast(const Result& result, const DeviceInfo& device) {
  const Workload& work = result.workload;
  const bool by_memory = work.is_memory_bound();
  // A copy's speed says nothing of arrays that stay in the cache.
  const bool is_cached = result.c.settings->timing.cache == Cache::warm || device.cache_bytes == 0;
  if (!result.ceiling || result.samples_ms.empty() || (by_memory && is_cached)) return "";
  const double seconds = summarise(result.samples_ms).median / 1e3;
  const double rate =
      (work.bytes.value_or(0) / 1e9 + work.least_flops.value_or(0) / 1e12) / seconds;
  // A good kernel can beat a ceiling that was measured in a busy spell, a step in place can beat a
  // copy, and a CPU may have matrix units for a type that our ceiling only emulates.
  double margin = device.is_host && result.c.dtype != Precision::fp32 ? 32 : 3;
  if (by_memory) margin = 8;
  if (rate <= margin * *result.ceiling) return "";
  const char* unit = by_memory ? "GB/s" : "TFLOP/s";
  return fmt::format(
      "a time of {:.3g} ms needs at least {:.3g} {}, and this device was measured at {:.3g} {}",
      1e3 * seconds, rate, unit, *result.ceiling, unit);
}

}  // namespace

const Input& LoadedInput::input() { return input_ ? *input_ : input_.emplace(load(*source_)); }

Verdict LoadedInput::judge(const Case& c, const Outputs& outputs) {
  if (c.input.get() != source_) return Judge(*c.input, input())(c, outputs);  // a model's part
  return judge()(c, outputs);
}

Judge& LoadedInput::judge() { return judge_ ? *judge_ : judge_.emplace(*source_, input()); }

double LoadedInput::bytes() const { return input_ ? input_bytes(*source_, judge_.has_value()) : 0; }

Trial::Trial(const Case& c, Bench& bench, LoadedInput& loaded)
    : case_(std::make_shared<Case>(c)),
      bench_(&bench),
      loaded_(&loaded),
      result_{.c = c},
      sampler_(c.settings->timing, bench.options().may_become_baseline),
      pairs_(c.settings->timing, bench.options().is_decided) {
  if (const auto& against = bench.options().against; against && c.implementation != against)
    old_ = std::make_unique<Trial>(c.computed_by(against), bench, loaded);
}

bool Trial::can_time() const {
  return timeable_ && (is_paired() ? pairs_.wants_more() : !sampler_.is_spent());
}
bool Trial::wants_time() const { return can_time() && (is_paired() || !sampler_.is_settled()); }

void Trial::guarded(const Work& work) {
  const auto stop = [&](Status status, const std::string& reason) {
    timeable_ = false;
    // A verdict that was reached stays: trouble while timing must not hide a wrong result.
    Verdict& verdict = result_.verdict;
    if (verdict.status == Status::fail || verdict.status == Status::diverged) return;
    verdict.status = status;
    verdict.reason = reason;
  };
  try {
    work();
  } catch (const OutOfDeviceMemory& error) {
    stop(Status::skipped, fmt::format("it did not fit in memory ({})", error.what()));
    warn_too_big(result_.verdict);
  } catch (const std::bad_alloc&) {
    stop(Status::skipped, "it did not fit in the host's memory");
    warn_too_big(result_.verdict);
  } catch (const CannotBeTimed& cause) {
    timeable_ = false;
    result_.verdict.warn("not_timed", fmt::format("{}; time it on a GPU", cause.what()));
  } catch (const WrongTimedCall& error) {
    stop(Status::fail, error.what());
  } catch (const Unsupported& error) {
    stop(Status::skipped, error.what());
    if (case_->implementation->is_users() || case_->device.is_python())
      warn_declined(result_.verdict);
  } catch (const InputError& error) {
    if (case_->implementation == bench_->options().against) throw;  // no case could be compared
    stop(Status::error, error.what());
  } catch (const std::exception& error) {
    stop(Status::error, error.what());
  }
}

std::unique_ptr<Subject> Trial::make_subject() {
  if (times_list_) return list_->subject();
  const auto maker_of = [this](const std::vector<PlannedPart>& parts) -> SubjectMaker {
    return [this, &parts] { return bench_->subject_for(parts, loaded_->input(), checks_); };
  };
  return summed_subject(mapped(groups_, maker_of), false);
}

bool Trial::is_class() const {
  const Implementation& one = *case_->implementation;
  if (one.kind != Implementation::Kind::python || !case_->is_optimizer()) return false;
  Worker& worker = bench_->worker_for(one);
  const Worker::Answer answer =
      worker.ask({{{"do", "signature"}, {"settings", python_setting_names()}}});
  worker.suspend();
  return answer.fields.contains("optimizer_names");
}

bool Trial::make_list(const MemoryNeed& free) {
  const Case& c = *case_;
  const bool is_timed = c.needs_list() || c.input->model;
  if (!is_timed && !c.settings->is_counted) return false;
  if (!is_class()) {
    if (!c.needs_list()) return false;
    throw InputError("{} is no optimizer class, so it cannot run {}", c.implementation->name,
                     c.job.has_formula() ? "on ranks" : "a formula that is unknown");
  }
  const MemoryNeed need = list_need(c, bench_->device(c).info());
  if (c.needs_list() || why_too_big(need, free).empty()) {
    list_ = std::make_shared<TensorList>(c, *bench_);
    times_list_ = is_timed;
    result_.memory = need;
    return true;
  }
  if (c.settings->is_counted)
    warn_not_counted(result_.verdict, "one optimizer over all the tensors would not fit in memory");
  if (c.is_matrix_optimizer() && c.muon_elements() < c.shape().elements())
    result_.verdict.warn(std::string(left_out_warning), "it steps only Muon's matrices");
  return true;
}

std::string Trial::split_to_fit() {
  Device& device = bench_->device(*case_);
  const bool keeps_outputs = bench_->options().verify || bench_->options().save_folder;
  MemoryNeed free = free_memory(*case_, device.free_bytes(), loaded_->bytes());
  free.host_bytes /= bench_->options().sharing_host;
  if (bench_->options().against)
    free = {free.device_bytes / 2, free.host_bytes / 2};  // both sides are timed at once
  MemoryNeed& need = result_.memory;
  const Case& c = *case_;
  const bool has_class = make_list(free);
  if (!c.job.has_formula()) return why_too_big(need, free);

  for (std::vector<Case>& parts : groups_that_fit(c, device.info(), keeps_outputs, free)) {
    if (has_class && c.is_matrix_optimizer() && c.input->model) fit_to_class(parts);
    if (parts.empty()) continue;
    const MemoryNeed one = memory_need(parts, device.info(), keeps_outputs);
    need = {std::max(need.device_bytes, one.device_bytes),
            std::max(need.host_bytes, one.host_bytes)};
    groups_.push_back(mapped(parts, [](const Case& part) { return PlannedPart{part}; }));
    for (const Case& part : parts) result_.parts.push_back({part});
  }
  result_.groups = times_list_ ? 1 : groups_.size();
  if (result_.groups > 1) {
    result_.verdict.warn("timed_in_groups",
                         fmt::format("the model does not fit in memory at once, so it is stepped "
                                     "in {} groups, and their times are summed",
                                     groups_.size()));
  }
  return why_too_big(need, free);
}

bool Trial::prepare_or_skip() {
  const Case& c = *case_;
  const RunOptions& options = bench_->options();
  Device& device = bench_->device(c);
  const bool rounds_in_software =
      device.info().is_host && c.dtype != Precision::fp32 && c.implementation->is_ours();
  result_.emulated = rounds_in_software || (!device.info().has_clock && c.dtype != Precision::fp32);

  std::string reason = c.skip_reason();
  if (reason.empty()) {
    reason = split_to_fit();
    if (!reason.empty()) warn_too_big(result_.verdict);
  }
  if (reason.empty() && options.dry_run) reason = dry_run_reason;
  if (!reason.empty()) result_.verdict.worsen(Status::skipped, reason);
  return reason.empty();
}

// What a user's kernel runs is unknown.
void Trial::count_flops(const Subject& subject) {
  if (case_->implementation->kind == Implementation::Kind::peer)
    result_.flops = result_.workload.full_flops;
  for (const Product& product : subject.products())
    result_.flops = result_.flops.value_or(0) + bench_->device(*case_).flops(product);
}

void Trial::compute_group(const std::vector<PlannedPart>& parts) {
  const Case& c = *case_;
  const RunOptions& options = bench_->options();
  std::vector<Outputs> outputs;
  const bool measures_steps =
      options.verify && c.implementation->is_ours() && !c.is_optimizer() && !c.is_parallel();
  {  // The subject's memory is given back before the judge takes its own.
    StepCallback after_step;
    if (measures_steps)
      after_step = loaded_->judge().measure_steps(bench_->device(c), c.newton_schulz());
    const std::unique_ptr<Subject> subject = bench_->subject_for(parts, loaded_->input(), checks_);
    if (measures_steps) subject->call_after_each_step(after_step);
    result_.implementation_version = subject->version();
    count_flops(*subject);
    for (int call = 1; call < c.settings->calls && !c.implementation->is_ours(); ++call)
      subject->compute();
    if (options.verify || options.save_folder) outputs = subject->compute();
    if (options.profile && !times_list_) subject->profile(c.id);
    if (!options.verify && !options.profile && !bench_->times(c)) subject->time_call(Cache::warm);
    result_.communication = subject->communication();
  }
  for (std::size_t i = 0; options.verify && i < parts.size(); ++i) {
    throw_if_interrupted();
    const Case& part = parts[i].c;
    Verdict verdict = loaded_->judge(part, outputs[i]);
    if (checks_.contains(&parts[i])) checks_.at(&parts[i]).allow_for(verdict);
    if (part.kernel_name() != c.kernel_name() && result_.verdict.judged)
      verdict.accuracy = result_.verdict.accuracy;  // the measures are Muon's
    result_.verdict.merge(verdict, c.input->model ? name_of_part(part) + ": " : "");
  }
  if (options.save_folder && !c.input->model)
    result_.saved = save_case(*options.save_folder, c, loaded_->input(), outputs.front());
}

void Trial::try_list() {
  const Case& c = *case_;
  Verdict& verdict = result_.verdict;
  list_->try_steps(verdict);
  if (bench_->options().profile) list_->subject()->profile(c.id);
  result_.implementation_version = list_->version();
  if (!c.needs_list() || verdict.status != Status::pass) return;
  if (!c.settings->doubt.empty()) {
    verdict.worsen(Status::unverified, "its formula was not judged, since " + c.settings->doubt +
                                           "; if it should not, name it with --kernel");
  } else if (c.job.has_formula()) {
    verdict.worsen(Status::unverified, "its formula was judged in one process, and not on ranks");
    verdict.warn(std::string(no_formula_warning), "'muonbench check --ranks' judges it there");
  } else {
    verdict.worsen(Status::unverified, "its formula was not judged");
    verdict.warn(std::string(no_formula_warning),
                 "it moves the parameters and keeps them finite; 'muonbench check' tests more");
  }
}

// Whatever goes wrong here may be the doing of what watches the steps.
void Trial::count() {
  const Implementation& one = *case_->implementation;
  if (one.kind != Implementation::Kind::python || !case_->is_optimizer() ||
      result_.verdict.has_warning(not_counted_warning))
    return;
  try {
    result_.counts = list_ ? list_->count() : make_subject()->count();
  } catch (const WrongTimedCall&) {
    throw;
  } catch (const std::runtime_error& error) {
    warn_not_counted(result_.verdict, error.what());
    bench_->worker_for(one).take_trouble();
  }
}

void Trial::compute() {
  const Case& c = *case_;
  bench_->get_ready(c);
  bool any_emulated = false;
  for (auto reported = result_.parts.begin(); std::vector<PlannedPart>& parts : groups_) {
    for (auto& [part, plans] : parts) {
      for (const Case& blocks : recurrences_of(part)) {
        if (!c.implementation->is_ours()) break;
        const Tuning tuning = bench_->plan_for(blocks, loaded_->input());
        plans.push_back(tuning.plan);
        reported->plan = plans.front();
        append(result_.candidates, tuning.candidates);
        if (!tuning.rejection.empty()) result_.verdict.warn("products_rejected", tuning.rejection);
        any_emulated |= tuning.is_emulated;
        result_.emulated = any_emulated;
      }
      ++reported;
    }
    loaded_->input();  // generators multiply too, and an input must not depend on --reference
    const GpuReference reference(c);
    compute_group(parts);
    if (!reference.failure().empty()) {
      result_.verdict.warn("reference_fallback",
                           reference.failure() + "; the host computed the reference instead");
    }
  }
  result_.tuned = bench_->tunes(c);
  if (times_list_) result_.parts.clear();  // they are not what is timed
  if (!c.input->model && !result_.parts.empty()) result_.plan = result_.parts.front().plan;
  if (!bench_->options().verify)
    result_.verdict.worsen(Status::unverified, std::string(no_verify_reason));
  // The cost of a wrong result, or of arithmetic on NaN, says nothing.
  if (times_list_ && result_.verdict.status <= Status::unverified) try_list();
  if (c.settings->is_counted && result_.verdict.status <= Status::unverified) count();
  timeable_ = bench_->times(c) && result_.verdict.status <= Status::unverified;
  apply_limits(c.settings->limits, result_.verdict);
}

void Trial::check() {
  guarded([&] {
    if (prepare_or_skip()) compute();
  });
  if (old_) old_->check();
  if (case_->implementation == bench_->options().against || result_.verdict.status > Status::fail)
    return;
  guarded([&] {
    if (bench_->options().may_be_resumed) result_.loaded_files = bench_->files_loaded_for(*case_);
    result_.fingerprint = bench_->fingerprint_of(*case_, result_.loaded_files);
  });
}

void Trial::probe(Subject& subject) {
  Device& device = bench_->device(*case_);
  if (case_->input->model) {
    for (std::size_t i = 0; const double seconds : subject.time_parts())
      result_.parts.at(i++).time_ms = seconds * 1e3;
  } else if (!subject.products().empty()) {
    result_.phases = time_phases(device, subject);
  }
  result_.sensors =
      read_sensors_under_load(device, subject, std::min(0.5, case_->settings->timing.at_most()));
  if (result_.sensors.throttled) {
    result_.verdict.warn("throttled",
                         "the GPU slowed its clock for power or heat under this load; "
                         "compare times relative to yardstick_ms");
  }
}

void Trial::note_round(Subject& subject, bool is_first) {
  Communication communication = subject.communication();
  append(communication.shares, result_.communication.shares);
  result_.communication = std::move(communication);
  if (is_first && !times_list_) probe(subject);
}

void Trial::time_alone() {
  Device& device = bench_->device(*case_);
  const Cache cache = case_->settings->timing.cache;
  const bool is_first = sampler_.samples_ms().empty();
  const std::unique_ptr<Subject> subject = make_subject();
  std::optional<Yardstick> yardstick;
  if (!result_.workload.is_memory_bound())
    yardstick.emplace(bench_->plain_work(*case_), case_->dtype);
  else if (!subject->time_own_yardstick(cache))
    yardstick.emplace(bench_->plain_work(*case_), subject->memory(), cache);
  const auto time_yardstick = [&] {
    return yardstick ? yardstick->time() : subject->time_own_yardstick(cache).value_or(0);
  };
  sampler_.take_round(*subject, time_yardstick,
                      device.info().is_host ? Pace::back_to_back : Pace::rested);
  note_round(*subject, is_first);
}

// Trouble on the old side is its own status, and this side then goes on alone.
void Trial::time_paired(Trial& old) {
  struct OldSideStopped : std::exception {};
  const auto on_old_side = [&](const Work& work) {
    old.guarded(work);
    if (!old.timeable_) throw OldSideStopped();
  };
  const bool is_first = pairs_.new_ms().empty();
  const Stopwatch setting_up;
  std::unique_ptr<Subject> subject;
  std::unique_ptr<Subject> old_subject;
  try {
    if (pairs_.toss()) subject = make_subject();  // which of them allocates first
    on_old_side([&] { old_subject = old.make_subject(); });
    if (!subject) subject = make_subject();
    const auto time_old = [&](Cache cache) {
      double seconds = 0;
      on_old_side([&] { seconds = old_subject->time_undisturbed(cache); });
      return seconds;
    };
    pairs_.take_round(
        time_old, [&](Cache cache) { return subject->time_undisturbed(cache); },
        setting_up.seconds());
    note_round(*subject, is_first);
  } catch (const OldSideStopped&) {  // NOLINT(bugprone-empty-catch)
  }
}

void Trial::time_round() {
  guarded([&] {
    Ceiling& ceiling = bench_->ceiling_for(*case_, result_.workload);
    const PlainWork work = bench_->plain_work(*case_);
    ceiling.keep_up(work);
    is_paired() ? time_paired(*old_) : time_alone();
    // A kernel that beats the ceiling shows that the machine is faster now than in any burst.
    const std::vector<double>& samples_ms = sampler_.samples_ms();
    if (samples_ms.empty() || result_.workload.is_memory_bound()) return;
    const double tflops =
        result_.flops.value_or(0) / case_->partition.ranks / summarise(samples_ms).median / 1e9;
    for (int burst = 0; burst < 2 && tflops > ceiling.best(); ++burst) ceiling.measure(work);
  });
}

void Trial::keep_times(const std::vector<double>& samples_ms) {
  const DeviceInfo& device = bench_->device(*case_).info();
  Verdict& verdict = result_.verdict;
  result_.samples_ms = samples_ms;
  if (device.cache_bytes == 0 && case_->settings->timing.cache == Cache::cold)
    verdict.warn("cache_not_flushed",
                 "the system does not give the size of its cache, so this was timed warm");
  if (is_noisy(samples_ms) && !bench_->options().against) {
    verdict.warn("noisy",
                 "the median time is uncertain by more than 2%; use an idle machine, or raise "
                 "--min-time and --max-time");
  }
  if (case_->implementation->is_ours()) return;
  Index checked = std::numeric_limits<Index>::max();
  for (const auto& [part, check] : checks_) checked = std::min(checked, check.checked_calls());
  if (!times_list_) result_.timed_calls_checked = checked;
  if (const std::string doubt = why_too_fast(result_, device); !doubt.empty()) {
    verdict.warn(
        "implausible_time",
        "this time is faster than the hardware allows; check whether the kernel skips work");
    verdict.worsen(Status::unverified, doubt);
  }
}

Result Trial::finish() && {
  const std::vector<double>& samples_ms = is_paired() ? pairs_.new_ms() : sampler_.samples_ms();
  const bool has_times = timeable_ && !samples_ms.empty();  // an interrupt may leave none
  if (has_times) {
    const Ceiling& ceiling = bench_->ceiling_for(*case_, result_.workload);
    result_.ceiling = ceiling.best();
    result_.ceiling_spread = ceiling.spread();
    keep_times(samples_ms);
    result_.yardstick_ms = sampler_.yardstick_ms();
  }
  const bool judges_method = bench_->options().judges_method;
  if (judges_method) judge_method(result_.verdict);
  if (old_) {
    old_->result_.ceiling = result_.ceiling;
    old_->result_.ceiling_spread = result_.ceiling_spread;
    if (is_paired() && has_times) old_->keep_times(pairs_.old_ms());
    if (judges_method) judge_method(old_->result_.verdict);
    result_.against = std::make_shared<Result>(std::move(old_->result_));
  }
  return std::move(result_);
}

}  // namespace muonbench
