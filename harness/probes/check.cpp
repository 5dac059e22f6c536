#include "harness/probes/check.hpp"

#include <numeric>

#include <fmt/core.h>

#include "harness/probes/check_summary.hpp"
#include "harness/probes/requests.hpp"
#include "harness/probes/twins.hpp"
#include "harness/report/row/columns.hpp"
#include "harness/run/tensor_list.hpp"
#include "kernels/support/errors.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

// The values of --dtype, --state-dtype and --param-dtype.
using Types = std::array<std::string, 3>;
constexpr std::array type_options{"dtype", "state-dtype", "param-dtype"};

Types types_of(const Case& c) {
  return {name_of(precision_names, c.dtype), name_of(storage_names, c.job.state_type),
          name_of(storage_names, c.job.parameter_type)};
}

// A twin run has many tensors, so what the row says of one shape and its costs is taken out.
ReportRow twin_row(const ReportRow& row, const Finding& finding) {
  Json fields = json_of(row);
  for (const char* name : {"shape", "batch", "muon_elements", "state_bytes", "verified_matrices"})
    fields[name] = nullptr;
  fields["elements"] = finding.elements;
  fields["iterations"] = finding.steps > 0 ? Json(finding.steps) : Json();
  if (!finding.script.empty()) fields["script"] = finding.script;
  return record_from<ReportRow>(fields);
}

/// What all the kernels of a check share.
struct Checking {
  Bench& bench;
  Devices& devices;
  const CheckOptions& options;
  CheckSummary summary{};
  Outcome outcome{};
  std::map<std::string, int> uses_of_id{};
};

class KernelCheck {
 public:
  KernelCheck(const KernelPlan& plan, Checking& checking)
      : plan_(plan), description_(plan.description), checking_(checking) {}

  /// Whether any case passed or failed.
  bool run() {
    const auto& print = checking_.options.print;
    CheckSummary& summary = checking_.summary;
    // What is tried as every kernel is not this one if it declines all of its first probe.
    bool is_in_question = description_.signature.is_several_kernels() &&
                          !description_.is_told_kernel && !description_.implementation.is_ours();
    std::string waiting;
    if (!is_in_question) print(summary.begin_kernel(plan_));
    for (const ProbePlan& probe : plan_.probes) {
      const ProbeResult result = run_probe(probe);
      if (is_in_question && !result.findings.empty()) {
        if (result.count(Status::skipped) == result.findings.size()) {
          print(summary.add_declined(plan_, result.findings.front().verdict.reason));
          return false;
        }
        is_in_question = false;
        print(summary.begin_kernel(plan_));
      }
      waiting += summary.add(result);
      if (!is_in_question) print(std::exchange(waiting, ""));
    }
    print((is_in_question ? summary.begin_kernel(plan_) : "") + waiting +
          summary.end_kernel(plan_));
    if (!description_.doubt.empty() && !description_.oracle) {
      summary.add_gap({"the formula",
                       "since " + description_.doubt + "; if it should not, name it with --kernel",
                       "--skip formula"});
    }
    const bool has_drift = plan_.kernel == "adamw" || plan_.kernel == "adam";
    if (description_.has_packed_state && !description_.oracle &&
        !(has_drift && description_.signature.library() == "torch"))
      summary.add_gap({"the formula", "since its state is packed", "--skip formula"});
    return is_judged_;
  }

 private:
  ProbeResult run_probe(const ProbePlan& plan) {
    ProbeResult result{plan.probe, plan.left_out};
    std::vector<std::pair<const ShapeGroup*, Case>> declined;
    if (plan.is_twin) run_twins(result);
    for (const ShapeGroup& group : plan.groups) {
      std::vector<Case> refusals;
      for (const Request& request : group.requests) {
        if (const std::optional<Case> c = run_request(request, result)) refusals.push_back(*c);
      }
      if (refusals.size() == group.requests.size()) declined.emplace_back(&group, refusals.front());
    }
    for (const auto& [group, c] : declined) note_declined(*group, c, result);

    const bool is_judged = result.count(Status::pass) + result.count(Status::fail) > 0;
    if (result.count(Status::error) > 0) {
      checking_.outcome.insert(Problem::error);
      if (result.gaps.empty())
        result.gaps.push_back({description_.implementation.name, "which could not be run", ""});
    } else if (!is_judged && result.count(Status::unverified) > 0) {
      result.gaps.push_back({plan.probe->covers, "where rounding noise could hide a bug",
                             "--skip " + plan.probe->name});
    }
    if (result.findings.empty() && result.remarks.empty())
      result.remark("its cases are those of another probe");
    return result;
  }

  void run_twins(ProbeResult& result) {
    const bool on_ranks = result.probe->is_for_ranks();
    const Case asked = description_.ordinary_case(checking_.devices);
    const Case ordinary =
        on_ranks ? case_for_ranks(description_, checking_.bench, checking_.devices) : asked;
    if (ordinary.device.name() != asked.device.name())
      result.note("it ran on the CPU, since there is not a GPU for each rank");
    std::optional<TwinProbes>& twins = on_ranks ? rank_twins_ : twins_;
    const std::string& probe = result.probe->name;
    std::vector<std::string> words{"muonbench check"};
    append(words, mapped(checking_.options.own_flags, shell_word));
    Settings settings = *ordinary.settings;
    settings.probe = probe;
    settings.run_command = join(words, " ") + " --probes " + probe;
    const auto report_case = [&](const std::string& name, const std::string& dtype,
                                 const Finding& finding) {
      Result one{.c = ordinary, .verdict = finding.verdict};
      one.c.id = fmt::format("{}/{}/{}/impl={}", probe, name, ordinary.device.name(),
                             description_.implementation.name);
      one.c.dtype = row_named(precision_names, "dtype", dtype).value;
      one.c.settings = std::make_shared<Settings>(settings);
      one.c.layout = finding.layout;
      if (finding.verdict.status == Status::pass && (probe == "lists" || probe == "sharded"))
        count_once(one);
      report(one, finding.raised, result, &finding);
    };
    checking_.options.working(probe);
    try {
      if (!twins) twins.emplace(description_, ordinary, checking_.bench);
      twins->run(result, report_case);
    } catch (const InputError&) {
      throw;
    } catch (const std::runtime_error& error) {
      report_case("plain", "fp32", {{Status::error, error.what()}, ""});
    }
  }

  // For the first row of each layout. The ranks divide these tensors and their number, so that
  // counting is no test.
  void count_once(Result& row) {
    if (!checking_.options.counts || is_among(counted_, row.c.layout)) return;
    counted_.push_back(row.c.layout);
    Case c = row.c;
    if (plan_.kernel.empty()) c.job = unknown_job();
    const Index n = std::max(2, c.layout.ranks);
    const std::vector<Route> tensors{{.dims = {12 * n, 20 * n}, .count = n},
                                     {.dims = {20 * n}, .count = n, .why_not_muon = "a vector"}};
    try {
      row.counts = TensorList(c, checking_.bench, tensors).count();
    } catch (const std::runtime_error& error) {
      warn_not_counted(row.verdict, error.what());
    }
  }

  // Gives a case that the kernel declined, if it took none, even in a shape that was rounded up.
  std::optional<Case> run_request(const Request& request, ProbeResult& result) {
    const std::vector<Result> declined = run_cases_of(request, result);
    if (declined.empty()) return std::nullopt;
    // Where it has taken no shape in three tries, the shape is not what it declines.
    const Types types = types_of(declined.front().c);
    const bool has_hope = judged_types_.contains(types) || ++reshapings_[types] <= 3;
    for (const Request& rounded : reshapings(request, declined.front().c, description_.flags)) {
      if (!has_hope) break;
      try {
        if (!run_cases_of(rounded, result).empty()) continue;
      } catch (const InputError&) {
        continue;  // a --split may not fit it
      }
      result.remark("shapes that it declines were rounded up");
      return std::nullopt;
    }
    for (const Result& one : declined) report(one, false, result);
    return declined.front().c;
  }

  // Reports each case as it ends, except that those that are declined are given back, if all are.
  std::vector<Result> run_cases_of(const Request& request, ProbeResult& result) {
    std::vector<Result> declined;
    const std::vector<Case> cases = cases_of(request, checking_.devices);
    for (Case c : cases) {
      if (result.was_cut_short) return {};
      if (seen_.contains(c.id)) continue;
      Settings settings = *c.settings;
      settings.probe = result.probe->name;
      settings.run_command = command_for(request, c);
      settings.is_counted =
          checking_.options.counts && counted_.empty() && !description_.signature.is_class();
      c.settings = std::make_shared<Settings>(std::move(settings));
      checking_.options.working(c.id);
      take_trouble();  // any that is left is not this case's
      Result one = run_alone(c, checking_.bench);
      const std::optional<Worker::Trouble> trouble = take_trouble();
      if (trouble) one.verdict = {.status = Status::fail, .reason = trouble->cause};
      if (one.verdict.status == Status::diverged) one.verdict.status = Status::unverified;
      if (one.verdict.status == Status::skipped && c.skip_reason().empty()) {
        declined.push_back(std::move(one));
        continue;
      }
      seen_.insert(c.id);
      if (c.settings->is_counted) counted_.emplace_back();
      result.was_cut_short = trouble && trouble->is_fatal;
      report(one, trouble && !trouble->is_fatal, result);
    }
    if (declined.size() == cases.size()) return declined;
    for (const Result& one : declined) report(one, false, result);
    return {};
  }

  [[nodiscard]] std::string command_for(const Request& request, const Case& c) const {
    std::vector<std::string> words{"muonbench run --no-timing", flags_text(request, c)};
    append(words, mapped(checking_.options.run_flags, shell_word));
    return join(words, " ");
  }

  std::optional<Worker::Trouble> take_trouble() {
    if (description_.implementation.is_ours()) return std::nullopt;
    return checking_.bench.worker_for(description_.implementation).take_trouble();
  }

  void report(Result one, bool raised, ProbeResult& result, const Finding* twin = nullptr) {
    const Status status = one.verdict.status;
    if (status == Status::pass || status == Status::fail) {
      is_judged_ = true;
      judged_types_.insert(types_of(one.c));
      if (one.verdict.judged) checking_.summary.add_judged(one.c, status);
    } else if (!std::exchange(has_remark_on_[result.probe], true)) {
      result.remark(one.verdict.reason);
    }
    if (status == Status::fail) checking_.outcome.insert(Problem::wrong);
    // An id leaves out folders, so two files of one name would share it.
    if (const int instance = ++checking_.uses_of_id[one.c.id]; instance > 1)
      one.c.id += fmt::format("/instance={}", instance);
    ReportRow row = to_row(one);
    if (plan_.kernel.empty()) row.kernel = unknown_name;
    if (twin != nullptr) row = twin_row(row, *twin);
    checking_.options.finished(row);
    result.findings.push_back(
        {one.verdict, one.c.settings->run_command, raised, twin != nullptr ? twin->script : ""});
  }

  void note_declined(const ShapeGroup& group, const Case& c, ProbeResult& result) const {
    const std::string why = fmt::format("which {} declines", description_.implementation.name);
    const Types types = types_of(c);
    if (judged_types_.empty() || judged_types_.contains(types)) {
      if (result.probe->name == "filter") return;  // a class may be for matrices alone
      result.gaps.push_back(declined_by(description_, *group.part_of));
      return;
    }
    // It is the types that it declines. A library has no other way to say which it takes, and NumPy
    // has no bf16 arrays.
    const Types taken = std::ranges::max(judged_types_, {}, [&](const Types& other) {
      return std::transform_reduce(other.begin(), other.end(), types.begin(), 0, std::plus(),
                                   std::equal_to());
    });
    const auto which = std::ranges::mismatch(types, taken).in1 - types.begin();
    const std::string option = type_options.at(which);
    const Signature& signature = description_.signature;
    const bool cannot_say =
        !signature.is_python() ||
        !c.device.has(row_named(precision_names, "dtype", types.at(which)).value) ||
        (signature.library() == "numpy" && c.element_type() == Storage::bf16);
    if (cannot_say && !description_.flags.contains(option)) return;
    const bool is_only_here =
        result.probe->name == "dtypes" && !description_.flags.contains(option);
    result.gaps.push_back(
        {fmt::format("--{} {}", option, types.at(which)), why,
         is_only_here ? "--skip dtypes" : fmt::format("--{} {}", option, taken.at(which))});
  }

  const KernelPlan& plan_;
  const Description& description_;
  Checking& checking_;
  std::set<std::string> seen_;  ///< the ids of the cases that it took
  std::set<Types> judged_types_;
  std::vector<RankLayout> counted_;
  bool is_judged_ = false;
  std::optional<TwinProbes> twins_;
  std::optional<TwinProbes> rank_twins_;  ///< which may be on another device
  std::map<Types, int> reshapings_;
  std::map<const Probe*, bool> has_remark_on_;
};

}  // namespace

Outcome run_check(const std::vector<KernelPlan>& plans, Bench& bench, Devices& devices,
                  const CheckOptions& options) {
  Checking checking{bench, devices, options};
  std::map<std::string, bool> is_judged;
  for (const KernelPlan& plan : plans) {
    const Description& description = plan.description;
    // Each kernel that a flag names must be judged, and at least one of each --impl.
    const std::string name =
        description.implementation.name +
        (description.is_told_kernel && !plan.kernel.empty() ? " as " + plan.kernel : "");
    is_judged[name] |= KernelCheck(plan, checking).run();
  }
  const bool has_gaps = checking.summary.has_gaps();
  if (has_gaps && !options.allowed.unverified) checking.outcome.insert(Problem::unverified);
  for (const auto& [name, judged] : is_judged) {
    if (judged) continue;
    checking.outcome.insert(Problem::unverified);
    if (!has_gaps) checking.summary.add_gap({name, "of which no case was judged", ""});
  }
  options.print(checking.summary.conclusion());
  return checking.outcome;
}

}  // namespace muonbench
