#include "harness/gate/baseline.hpp"

#include <cmath>

#include <fmt/core.h>

#include "harness/gate/accuracy_change.hpp"
#include "harness/gate/count_change.hpp"
#include "harness/gate/time_change.hpp"
#include "harness/report/context.hpp"
#include "kernels/support/errors.hpp"

namespace muonbench {
namespace {

std::optional<Timings> timings_of(const ReportRow& row, bool has_threads) {
  const auto is_usable = [](const std::vector<double>& samples) {
    return !samples.empty() && std::ranges::min(samples) > 0;
  };
  Timings timings{row.time_ms.samples, row.yardstick_ms.samples,
                  (has_threads || row.ranks > 1) && row.device.ends_with("cpu")};
  if (!is_usable(timings.yardstick_ms)) timings.yardstick_ms.clear();
  if (timings.samples_ms.empty()) timings.samples_ms = {row.time_ms.median.value_or(0)};
  return is_usable(timings.samples_ms) ? std::optional(timings) : std::nullopt;
}

// The second part of an id is its device.
std::string on_device(const std::string& id, const std::string& kind) {
  const std::size_t start = id.find('/');
  const std::size_t end = id.find('/', start + 1);
  return end == std::string::npos ? id : id.substr(0, start + 1) + kind + id.substr(end);
}

std::string why_not_compared(const ReportRow* base) {
  return base == nullptr ? "not in the baseline"
                         : "in the baseline its status was " + base->status_name();
}

bool has_counts(const ReportRow& row) { return row.counts != Counts{}; }

void add_detail(Comparison& comparison, const std::string& more) {
  if (!more.empty()) comparison.detail += (comparison.detail.empty() ? "" : "; ") + more;
}

// The exit code is that of the gravest problem, and a row has room for one.
void add_problem(Comparison& comparison, Problem problem) {
  if (!comparison.problem || exit_code({problem}) < exit_code({*comparison.problem}))
    comparison.problem = problem;
}

void set_time(Compared& comparison, const TimeChange& time) {
  comparison.verdict = time.verdict;
  comparison.ratio = time.ratio;
  if (time.interval) comparison.low = time.interval->low;
  if (time.interval && std::isfinite(time.interval->high)) comparison.high = time.interval->high;
  comparison.raw_ratio = time.raw_ratio;
  comparison.yardstick_ratio = time.yardstick_ratio;
  add_detail(comparison, time.doubt);
}

}  // namespace

Baseline::Baseline(const std::filesystem::path& path, const GateRules& rules)
    : name_(path.string()), rules_(rules), report_(SavedReport::load(path)) {
  if (std::ranges::none_of(report_.rows, &ReportRow::has_run))
    throw InputError("{}: none of its cases ran, so it cannot be a baseline", name_);
  for (const ReportRow& row : report_.rows) rows_[row.id] = &row;
  rules_.time.cases = std::max<std::size_t>(
      1, std::ranges::count_if(report_.rows,
                               [](const ReportRow& r) { return r.time_ms.median.has_value(); }));
}

std::vector<std::string> Baseline::begin(RunContext& context) {
  if (is_paired_) report_ = {context, {}, {.complete = true}};
  const RunContext& theirs = report_.context;
  has_threads_ = context.threads > 1;
  is_other_hardware_ = !is_same_hardware(theirs.devices, context.devices);
  for (const ReportedDevice& device : context.devices) device_kinds_.insert(device.kind);
  std::vector<std::string> notes;
  if (is_other_hardware_ && !rules_.allowed.other_hardware) {
    const std::string fact =
        fmt::format("{} is from other hardware: {}, and not {}", name_,
                    hardware_text(theirs.devices), hardware_text(context.devices));
    if (std::ranges::none_of(report_.rows, has_counts))
      throw std::runtime_error(fact +
                               "; measure a baseline here, or pass --allow-different-hardware to "
                               "see time ratios only");
    notes.push_back(fact + "; only its counts can be compared");
  }
  RunContext::Baseline& described = context.baseline.emplace(
      RunContext::Baseline{std::filesystem::path(name_).filename().string(), theirs.commit,
                           theirs.date, theirs.devices});
  if (!report_.ending.complete)
    notes.push_back(name_ + " is incomplete, so some cases may have no baseline to compare with");
  if (is_other_hardware_) return notes;

  described.threshold = rules_.time.threshold;
  described.floor_ms = rules_.time.floor_ms;
  for (const auto& [name, part] : {std::pair{"libraries", &RunContext::libraries},
                                   {"environment", &RunContext::environment}}) {
    if (theirs.*part != context.*part)
      notes.push_back(fmt::format("the baseline's {} differed: {} then, {} now", name,
                                  json_text(theirs.*part), json_text(context.*part)));
  }
  return notes;
}

bool Baseline::is_expected(const ReportRow& base) const {
  return base.has_run() &&
         (!is_other_hardware_ || (has_counts(base) && device_kinds_.contains(base.device)));
}

// On other hardware a CPU's case may stand against a GPU's.
const ReportRow* Baseline::counterpart(const std::string& id) const {
  if (rows_.contains(id)) return rows_.at(id);
  if (!is_other_hardware_) return nullptr;
  for (const ReportedDevice& device : report_.context.devices) {
    if (const auto found = rows_.find(on_device(id, device.kind)); found != rows_.end())
      return found->second;
  }
  return nullptr;
}

// The new pairs come first, alone, since the machine may have become calmer.
TimeChange Baseline::compare_all_pairs(const std::string& id, const Timings& before,
                                       const Timings& after) {
  TimeChange change = compare_pairs(before.samples_ms, after.samples_ms, rules_.time);
  if (change.verdict != Change::unclear) return change;
  auto& [old_ms, new_ms] = open_pairs_[id];
  append(old_ms, before.samples_ms);
  append(new_ms, after.samples_ms);
  return compare_pairs(old_ms, new_ms, rules_.time);
}

void Baseline::compare_time(const ReportRow& base, const ReportRow& row, Compared& comparison) {
  if (is_other_hardware_) {
    if (row.time_ms.median && comparison.baseline_ms > 0)
      comparison.ratio = comparison.raw_ratio =
          *row.time_ms.median / comparison.baseline_ms.value_or(1);
    if (rules_.allowed.other_hardware || rules_.allowed.unclear) return;
    comparison.problem = Problem::unclear;
    return add_detail(comparison,
                      "its time cannot be judged; pass --no-timing or --allow-different-hardware "
                      "for a gate on counts alone");
  }
  const auto before = timings_of(base, has_threads_);
  const auto after = timings_of(row, has_threads_);
  TimeChange change{.doubt = after ? "the baseline did not time it" : "it was not timed"};
  if (before && after)
    change = is_paired_ ? compare_all_pairs(row.id, *before, *after)
                        : compare_times(*before, *after, rules_.time);
  set_time(comparison, change);
  if (change.verdict == Change::slower) comparison.problem = Problem::slower;
  if (change.verdict == Change::unclear && !rules_.allowed.unclear &&
      comparison.high.value_or(HUGE_VAL) >
          rules_.time.largest_blind_spot(comparison.baseline_ms.value_or(1)))
    comparison.problem = Problem::unclear;
  comparison.is_open =
      change.ratio && (change.is_suspect || comparison.problem == Problem::unclear);
}

// Of two rows that both ran and are not wrong.
void Baseline::compare_results(const ReportRow& base, const ReportRow& row, Compared& comparison) {
  const CountChange counts = compare_counts(base, row, rules_.allowed);
  comparison.counts_compared = counts.is_compared;
  add_detail(comparison, counts.text);
  // `check` times nothing, and a run without timing is a gate on its counts.
  if (row.time_ms.median || (!counts.is_compared && row.probe.empty()))
    compare_time(base, row, comparison);
  // A count that rose is certain, so a doubt about the time does not hide it.
  if (counts.problem) comparison.problem = counts.problem;
  if (is_among(row.warnings, left_out_warning) && !is_among(base.warnings, left_out_warning)) {
    comparison.problem = Problem::missing;
    add_detail(comparison, "it leaves out tensors that the baseline stepped");
  }
  if (is_other_hardware_) return;
  if (const std::string loss = accuracy_loss(base, row, rules_.error_factor); !loss.empty()) {
    comparison.problem = Problem::less_accurate;
    add_detail(comparison, loss);
  }
  if (base.variant != row.variant)
    add_detail(comparison, fmt::format("the variant was {}, and is {}", base.variant, row.variant));
}

Compared Baseline::compare(const ReportRow& row) {
  const auto paired =
      record_from<ReportRow>(is_paired_ ? row.against : Json());  // or else an empty row
  seen_.insert(row.id);
  const ReportRow* found = paired.id.empty() ? counterpart(row.id) : &paired;
  const ReportRow& base = found != nullptr ? *found : paired;
  Compared comparison{{.baseline_ms = base.time_ms.median, .measurements = 1}};

  // `check` weighs the cases that it could not judge itself, with the rest of their probe.
  Allowed allowed = rules_.allowed;
  allowed.unverified |= !row.probe.empty() && base.status == row.status;
  std::optional<Problem> own = problem_of(row, allowed);
  if (row.is_wrong() && fails_alike(base, row)) {
    comparison.detail = rules_.allowed.failing_baseline
                            ? "as in the baseline"
                            : "as in the baseline, which --allow-failing-baseline would accept";
    if (rules_.allowed.failing_baseline) own.reset();
  } else if (row.status == Status::skipped && is_expected(base)) {
    own = Problem::missing;
  } else if (is_among(row.warnings, "declined") && base.status == Status::skipped) {
    own.reset();  // neither kernel is meant for this case
  } else if (row.is_sound() && base.is_sound()) {
    compare_results(base, row, comparison);
  } else if (row.is_sound() && is_paired_) {
    // A pull request may mend a wrong kernel or add a case, but one that broke down proves nothing.
    if (base.status == Status::error) add_problem(comparison, Problem::error);
    comparison.detail =
        fmt::format("--against {} is {}: {}", name_, base.status_name(), base.reason);
  } else if (row.is_sound()) {
    comparison.detail = why_not_compared(found);
  }
  if (own) add_problem(comparison, *own);
  if (own || !row.is_sound() || is_among(row.warnings, no_formula_warning))
    add_detail(comparison, row.status_name() + ": " + row.reason);
  if (row.is_sound()) {
    comparison.time_skipped = row.probe.empty() && (!base.time_ms.median || !row.time_ms.median);
    comparison.accuracy_skipped =
        !is_other_hardware_ &&
        (!base.is_sound() || base.accuracy.source.is_null() || row.accuracy.source.is_null());
  }
  return comparison;
}

std::vector<std::string> Baseline::missing() const {
  const auto is_missing = [&](const ReportRow& row) {
    return is_expected(row) && !seen_.contains(row.id);
  };
  return mapped(pointers_to(report_.rows, is_missing), &ReportRow::id);
}

}  // namespace muonbench
