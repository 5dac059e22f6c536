#include "harness/gate/gate.hpp"

#include <thread>

#include <fmt/core.h>

#include "harness/support/format.hpp"
#include "harness/support/interrupt.hpp"
#include "harness/support/stopwatch.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

constexpr int confirmations = 2;  // measurements that must call a case slower

void wait_until(const Stopwatch& watch, double seconds) {
  for (; watch.seconds() < seconds; throw_if_interrupted())
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
}

}  // namespace

Gate::Gate(const GateOptions& options, Notify notify)
    : retries_(options.retries), allowed_(options.rules.allowed), notify_(std::move(notify)) {
  if (options.baseline) baseline_.emplace(*options.baseline, options.rules);
  if (options.against) baseline_.emplace(options.rules, *options.against);
}

void Gate::begin(RunContext& context) {
  if (baseline_) std::ranges::for_each(baseline_->begin(context), notify_);
}

// Time alone is worth measuring again.
bool Gate::is_suspect(const Compared& comparison) const {
  const Problem problem = comparison.problem.value_or(Problem::unclear);
  return retries_ > 0 && comparison.is_open &&
         (problem == Problem::slower || problem == Problem::unclear);
}

void Gate::pass_on(const ReportRow& row, const RowSink& keep) {
  const auto problem = baseline_ ? row.comparison.problem : problem_of(row, allowed_);
  if (problem) outcome_.insert(*problem);
  if (problem == Problem::unverified) ++unverified_;
  has_run_[row.impl] |= row.status != Status::skipped;
  any_cost_compared_ |= row.comparison.ratio || row.comparison.counts_compared;
  keep(row);
}

void Gate::screen(ReportRow row, const RowSink& keep) {
  if (!baseline_) return pass_on(row, keep);
  const Compared comparison = baseline_->compare(row);
  row.comparison = static_cast<const Comparison&>(comparison);
  if (!is_suspect(comparison)) return pass_on(row, keep);
  suspects_[row.id] = {row, comparison.problem == Problem::slower ? 1 : 0};
}

// Against a saved report, noise only adds time. So one measurement can clear a case, while it takes
// two to convict it.
void Gate::reconsider(ReportRow row, const RowSink& keep) {
  if (!baseline_) return;
  auto& [kept, times_slower] = suspects_.at(row.id);
  Compared comparison = baseline_->compare(row);
  comparison.measurements = ++kept.comparison.measurements;
  row.comparison = static_cast<const Comparison&>(comparison);
  // The other cases of its race are run only once, and so only the first row has its ratios.
  if (row.time_ms.median) {
    row.time_ratio = kept.time_ratio;
    row.adamw_ratio = kept.adamw_ratio;
  }
  const bool is_slower = comparison.problem == Problem::slower;
  if (!is_slower) kept = row;
  if (is_suspect(comparison) && (!is_slower || ++times_slower < confirmations)) return;
  suspects_.erase(row.id);
  pass_on(row, keep);
}

void Gate::measure_suspects(const std::vector<Case>& cases, const Measure& measure,
                            const RowSink& keep) {
  Stopwatch since_last;
  for (int retry = 0; retry < retries_ && !suspects_.empty(); ++retry) {
    notify_(fmt::format("measuring {} again, to settle a possible slowdown",
                        counted(suspects_.size(), "case")));
    // The longer a doubt lasts, the further apart the tries, so that a busy spell can end. Pairs
    // share a spell, so for them the time is better spent on more.
    if (baseline_ && !baseline_->is_paired()) wait_until(since_last, std::min(retry, 4));
    since_last = {};
    measure(filtered(cases, [&](const Case& c) { return suspects_.contains(c.id); }),
            [&](const ReportRow& row) { reconsider(row, keep); });
  }
  release_suspects(keep);
}

void Gate::release_suspects(const RowSink& keep) {
  for (const auto& [id, suspect] : std::exchange(suspects_, {})) pass_on(suspect.row, keep);
}

void Gate::finish(Ending& ending) {
  std::vector<std::string> idle;
  for (const auto& [impl, has_run] : has_run_) {
    if (!has_run) idle.push_back(impl);
  }
  const bool any_ran = idle.size() < has_run_.size();
  if (!any_ran) outcome_.insert(Problem::error);
  if (allowed_.unverified) idle.clear();
  if (!idle.empty()) outcome_.insert(Problem::unverified);
  if (baseline_) {
    const std::vector<std::string> missing = baseline_->missing();
    if (!missing.empty() || !ending.complete) outcome_.insert(Problem::missing);
    if (!any_cost_compared_ && !allowed_.unclear && outcome_.empty())
      outcome_.insert(Problem::unclear);
    ending.gate = {outcome_.empty(), missing};
  }

  if (!ending.complete || !any_ran || exit_code(outcome_) != ExitCode::not_judged) return;
  if (unverified_ > 0)
    notify_(counted(unverified_, "case") +
            " could not be judged; pass --allow-unverified to accept that");
  else if (!idle.empty())
    notify_("no case of " + join(idle, " or ") +
            " could run; pass --allow-unverified to accept that");
  if (outcome_.contains(Problem::unclear))
    notify_(std::string(any_cost_compared_
                            ? "the times are too unclear to rule out a large slowdown"
                            : "no time was compared") +
            "; pass --allow-unclear to accept that");
}

}  // namespace muonbench
