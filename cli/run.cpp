
#include <unistd.h>

#include "cli/gate.hpp"
#include "cli/output.hpp"
#include "cli/progress.hpp"
#include "cli/sweep_flags.hpp"
#include "harness/gate/time_change.hpp"
#include "harness/probes/description.hpp"
#include "harness/ranks/ranks.hpp"
#include "harness/report/context.hpp"
#include "harness/report/writers/digest.hpp"
#include "harness/run/resume.hpp"
#include "harness/subjects/requests.hpp"
#include "harness/support/data_files.hpp"
#include "harness/support/format.hpp"
#include "harness/support/interrupt.hpp"
#include "harness/sweep/expand.hpp"
#include "harness/sweep/options.hpp"
#include "harness/sweep/suite.hpp"
#include "kernels/support/errors.hpp"
#include "kernels/support/text.hpp"

namespace muonbench::cli {
namespace {

namespace fs = std::filesystem;

// The quick suite stands in when the flags say where and by whom, but not what.
Suite choose_suite(const Arguments& arguments, const Request& flags) {
  if (const auto name = arguments.value("suite")) return load_suite(*name);
  const bool says_what = std::ranges::any_of(flags, [](const auto& flag) {
    return find_row(sweep_options(), flag.first)->is_axis() && flag.first != "device" &&
           flag.first != "impl";
  });
  return says_what ? Suite{.sweeps = {Request{}}} : load_suite("quick");
}

std::vector<fs::path> files_read(const Arguments& arguments, const std::vector<Sweep>& sweeps) {
  std::vector<fs::path> files = files_of(sweeps);
  if (const auto suite = arguments.value("suite"); suite && is_file(*suite))
    files.emplace_back(*suite);
  if (const auto baseline = arguments.value("baseline")) files.emplace_back(*baseline);
  return files;
}

RunOptions run_options(const Arguments& arguments) {
  RunOptions options{.dry_run = arguments.has("dry-run"),
                     .verify = !arguments.has("no-verify") && !arguments.has("profile"),
                     .timing = !arguments.has("no-timing") && !arguments.has("profile") &&
                               !arguments.has("dry-run"),
                     .tune = !arguments.has("no-tune"),
                     .profile = arguments.has("profile"),
                     .may_be_resumed = !output_files(arguments).empty(),
                     .judges_method = !arguments.has("allow-useless"),
                     .may_become_baseline = arguments.has("json") || arguments.has("baseline")};
  options.worker = worker_options(arguments);
  if (!options.dry_run) options.save_folder = arguments.value("save");
  return options;
}

// A warning for each flag that is for a part of the run which its mode leaves out.
std::vector<std::string> flags_idle_in_mode(const Arguments& arguments, const RunOptions& options) {
  std::vector<std::string> warnings;
  const auto warn = [&](bool is_idle, std::string_view names, const char* why) {
    for (const std::string_view name : split(names, ' ')) {
      if (is_idle && arguments.has(std::string(name)))
        warnings.push_back(fmt::format("--{} was ignored: {}", name, why));
    }
  };
  warn(!options.verify, "response reference", "nothing is verified");
  warn(!options.timing && !options.dry_run, "min-time max-time cache", "nothing is timed");
  warn(options.dry_run, "save", "a dry run computes nothing");
  return warnings;
}

void try_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (!error && access(folder.c_str(), W_OK) != 0) error = {errno, std::generic_category()};
  if (error) throw std::system_error(error, "cannot save to " + folder.string());
}

struct Shard {
  int number;  ///< from 1
  int count;
};

std::optional<Shard> shard_of(const Arguments& arguments) {
  if (arguments.has("shard") && arguments.has("baseline"))
    throw InputError(
        "--shard cannot be used with --baseline; join the parts with 'muonbench report', and then "
        "use 'muonbench compare'");
  return arguments.parsed("shard", [](std::string_view text) {
    const std::vector<std::string_view> numbers = split(text, '/');
    if (numbers.size() != 2)
      throw InputError("expected I/N, such as 3/8, found {}", in_quotes(text));
    const auto count = static_cast<int>(integer_between(numbers.back(), 1, 1'000'000));
    const auto number = static_cast<int>(integer_between(numbers.front(), 0, count));
    return Shard{number == 0 ? count : number, count};
  });
}

/// All that is settled before anything runs. Every rank works it out.
struct PlannedRun {
  Suite suite;
  RunOptions options;
  GateOptions gate;
  std::vector<Sweep> sweeps;
  Devices devices;
  std::vector<Case> cases;
  std::optional<Shard> shard;
  bool is_scored = false;

  PlannedRun(const Arguments& arguments, Ranks& ranks) : devices(worker_options(arguments)) {
    const Request flags = request_from(arguments);
    suite = choose_suite(arguments, flags);
    options = run_options(arguments);
    set_threads(arguments);
    sweeps = sweeps_for_run(suite, flags, rank_choice(arguments), options, devices);
    for (Sweep& sweep : sweeps) sweep.settings.is_counted = !options.profile && !options.dry_run;
    gate = gate_options(arguments);
    std::vector<Implementation> implementations;
    if (gate.against) {
      options.against = std::make_shared<Implementation>(old_kernel(arguments, sweeps));
      gate.against = options.against->name;
      sweeps.front().files.push_back(options.against->path);
      implementations.push_back(*options.against);
    }
    for (const Sweep& sweep : sweeps) append(implementations, sweep.implementations);
    for (const Implementation& one : implementations) check_library(one, options.worker);
    if (options.save_folder &&
        std::ranges::any_of(sweeps, [](const Sweep& s) { return !s.models.empty(); }))
      throw InputError("--save cannot write a whole --model; give one of its shapes as --shape");
    if (options.save_folder && !std::ranges::all_of(sweeps, [](const Sweep& sweep) {
          return std::ranges::all_of(sweep.jobs, &Job::has_formula);
        }))
      throw InputError("--save needs a formula that muonbench judges; name one with --kernel");
    refuse_idle_worker_flags(arguments, implementations);
    // Bad input is reported before a missing device is.
    shard = shard_of(arguments);
    cases = expand(sweeps);
    if (!options.dry_run && !arguments.has("cases")) require_finite_inputs(own_share());
    ranks.join_for(sweeps, devices);
    devices.resolve_all(sweeps);
    cases = expand(sweeps);
    if (arguments.has("cases")) {  // only now do the ids name their devices
      cases = in_context("--cases", [&] {
        return cases_matching(cases, items_of({arguments.values.at("cases")}));
      });
      if (!options.dry_run) require_finite_inputs(own_share());
    }
    append(sweeps.front().notes, unused_flags(flags, cases));
    append(sweeps.front().notes, flags_idle_in_mode(arguments, options));
    refuse_unchecked_limits(cases, options.verify);
    refuse_misplaced(cases);
    cases = own_share();
    gate.rules.time.cases = std::max<std::size_t>(1, cases.size());
    options.is_decided = [rules = gate.rules.time](const auto& old_ms, const auto& new_ms) {
      return compare_pairs(old_ms, new_ms, rules).verdict != Change::unclear;
    };
    if (std::ranges::none_of(cases, &Case::is_parallel) &&
        std::ranges::any_of(sweeps, &Sweep::is_parallel))
      sweeps.front().notes.emplace_back(
          "--parallel splits only matrices and models, and there are none here");
    if (cases.empty())
      sweeps.front().notes.emplace_back(
          "this shard is empty, since the sweep has fewer inputs than shards");
    ranks.plan(cases, options);
    is_scored = suite.scored && !shard && !arguments.has("cases") && has_suites_own_work(flags);
  }

  /// Each piece of it once, on one device. It may be anyone's kernel that does it.
  [[nodiscard]] bool has_suites_own_work(const Request& flags) const {
    if (flags.size() > flags.count("device") + flags.count("impl") + flags.count("impl-arg"))
      return false;
    std::vector<Sweep> own = sweeps_of(suite, {});
    for (Sweep& sweep : own) sweep.devices = {sweeps.front().devices.front()};
    const auto work_of = [](const std::vector<Case>& some) {
      return mapped(some, std::mem_fn(&Case::comparison_key));
    };
    return std::ranges::is_permutation(work_of(cases), work_of(expand(own)));
  }

  [[nodiscard]] std::vector<Case> own_share() const {
    return shard ? share_of(cases, shard->number % shard->count, shard->count) : cases;
  }
  [[nodiscard]] std::string fingerprint() const {
    std::string all(build_commit());
    for (const Case& c : cases) all += c.id;
    return short_hash(all);
  }
};

/// Rank 0's side of a run: where the rows come from, and where they go.
class Reporter {
 public:
  /// Throws if the baseline, the run to resume or an output path is unusable.
  Reporter(const Arguments& arguments, PlannedRun& planned, RunContext context)
      : planned_(&planned),
        context_(std::move(context)),
        gate_(planned.gate, tell),
        resumed_(open_gate_and_resume(arguments)),
        output_(arguments, files_read(arguments, planned.sweeps),
                {.is_resumable = true,
                 .resumed_rows = resumed_.rows.size(),
                 .resumed = resumed_.partial_files}) {
    if (planned.options.save_folder) try_folder(*planned.options.save_folder);
  }

  ExitCode run(const Ranks& ranks) {
    tell_notes(planned_->sweeps, planned_->devices);
    const RowSink keep = [&](const ReportRow& row) {
      score_.add(row);
      output_.add(row);
    };
    const Measure measure = std::bind_front(&Reporter::measure, this, std::cref(ranks));
    output_.begin(context_);
    try {
      for (const ReportRow& row : resumed_.rows) gate_.screen(row, keep);
      measure(resumed_.cases_left, [&](const ReportRow& row) { gate_.screen(row, keep); });
      gate_.measure_suspects(planned_->cases, measure, keep);
    } catch (...) {
      gate_.release_suspects(keep);
      finish({.complete = false});
      throw;
    }

    Ending ending{.complete = true};
    if (planned_->is_scored) ending.score = score_.of(planned_->suite.name, planned_->cases.size());
    if (planned_->shard)
      ending.shards = {fmt::format("{}/{}", planned_->shard->number, planned_->shard->count)};
    finish(ending);
    throw_if_interrupted();
    const bool runs_nothing = planned_->options.dry_run || planned_->cases.empty();
    return output_.exit_code(runs_nothing ? Outcome{} : gate_.outcome());
  }

 private:
  Resumed open_gate_and_resume(const Arguments& arguments) {
    gate_.begin(context_);
    if (!arguments.has("resume")) return {.cases_left = planned_->cases};
    return resume(output_files(arguments), arguments.value("json").value_or(""), context_,
                  planned_->options, planned_->cases, tell);
  }
  void measure(const Ranks& ranks, const std::vector<Case>& cases, const RowSink& finished) const {
    Progress progress(cases.size());
    ranks.measure(cases, planned_->devices, planned_->options,
                  {[&](const Case& c) { progress.show(c.id); },
                   [&](const ReportRow& row) {
                     progress.advance();
                     finished(row);
                   }});
  }
  void finish(Ending ending) {
    gate_.finish(ending);
    output_.finish(ending);
  }

  PlannedRun* planned_;
  RunContext context_;
  Gate gate_;
  Resumed resumed_;
  Output output_;
  Score score_;
};

ExitCode run(const Arguments& arguments) {
  Ranks ranks;
  std::unique_ptr<PlannedRun> planned;
  const auto plan_run = [&] {
    return (planned = std::make_unique<PlannedRun>(arguments, ranks))->fingerprint();
  };
  if (!ranks.agree_on(plan_run)) return ExitCode::ok;  // rank 0 speaks for all
  Json context = make_context(arguments.command_line, planned->devices);
  ranks.describe(planned->devices, context);
  std::unique_ptr<Reporter> reporter;
  const auto open_reports = [&] {
    if (ranks.leads())
      reporter = std::make_unique<Reporter>(arguments, *planned, record_from<RunContext>(context));
    return "";
  };
  if (!ranks.agree_on(open_reports)) return ExitCode::ok;
  ExitCode code = ExitCode::not_judged;
  const auto work = [&] {
    if (!reporter) ranks.follow(planned->cases, planned->devices, planned->options);
    code = reporter ? reporter->run(ranks) : ExitCode::ok;
  };
  ranks.run_and_leave(work, tell, static_cast<int>(ExitCode::not_judged),
                      static_cast<int>(ExitCode::interrupted));
  return code;
}

}  // namespace

Command run_command() {
  const std::vector<Flag> own{
      {"suite", "NAME", "a built-in suite or a TOML file (quick, if no axis is given)"},
      as_list(
          {"cases", "GLOB", "run only the cases whose ids have these parts, as in 'lion/*/bf16'"}),
      threads_flag(),
      allow_unverified_flag(),
      allow_useless_flag(),
      {"dry-run", "", "list the cases and the memory they need, without running them", "Modes"},
      {"no-timing", "", "verify the results, without timing", "Modes"},
      {"no-verify", "", "time the kernels, without verifying", "Modes"},
      {"no-tune", "", "skip tuning, so that results are bit-for-bit reproducible", "Modes"},
      {"profile", "", "run each case once inside a named NVTX range, for Nsight", "Modes"},
      {"resume", "", "resume an unfinished run that wrote to the same output files", "Modes"},
      {"shard", "I/N", "run only shard I of N, split by input; I may count from 0 or from 1",
       "Modes"},
      {"save", "DIR", "write each case's input and result as fp32 .npy", "Output"}};
  return {
      "run",
      "Verify kernels against an fp64 reference and time them, over a sweep of settings",
      {"run", "run --shape 1024x4096 --dtype fp32,bf16 --variant standard,symmetric,gram",
       "run --kernel adamw,lion --shape 1000000 --json report.json",
       "run --kernel muon,adamw,lion --model gpt2-small --recipe moonlight",
       "run --impl torch.optim:Adagrad --model gpt2-small",
       "run --suite llm-shapes --json r.json --html r.html --resume",
       "run --suite ci --impl new/mine.so --against old/mine.so --markdown summary.md"},
      all_flags({sweep_flags(), own, rank_flags(), worker_flags(), output_flags(), gate_flags()}),
      run,
      "kernel impl device shape dtype coeffs steps input model suite cases no-timing json against"};
}

}  // namespace muonbench::cli
