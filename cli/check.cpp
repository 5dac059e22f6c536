#include "harness/probes/check.hpp"

#include <iostream>

#include <fmt/format.h>

#include "cli/gate.hpp"
#include "cli/output.hpp"
#include "cli/progress.hpp"
#include "cli/sweep_flags.hpp"
#include "harness/probes/requests.hpp"
#include "harness/report/context.hpp"
#include "harness/subjects/torchrun.hpp"
#include "harness/sweep/expand.hpp"
#include "kernels/support/text.hpp"

namespace muonbench::cli {
namespace {

std::vector<std::string> all_values(const Arguments& arguments, const std::string& flag) {
  return arguments.has(flag) ? arguments.values.at(flag) : std::vector<std::string>();
}

std::vector<std::string> worker_words(const Arguments& arguments) {
  std::vector<std::string> words;
  for (const Flag& flag : worker_flags()) {
    for (const std::string& value : all_values(arguments, flag.name))
      words.insert(words.end(), {"--" + flag.name, value});
  }
  return words;
}

// Without those that choose probes or write reports.
std::vector<std::string> own_words(const Arguments& arguments, const RankChoice& ranks) {
  std::vector<std::string> words = flag_words(request_from(arguments));
  if (const auto oracle = arguments.value("oracle"))
    words.insert(words.end(), {"--oracle", *oracle});
  if (ProbeChoice::parse({}, all_values(arguments, "skip")).skipped.contains("formula"))
    words.insert(words.end(), {"--skip", "formula"});
  if (!ranks.counts.empty())
    words.insert(words.end(), {"--ranks", fmt::format("{}", fmt::join(ranks.counts, ","))});
  if (arguments.has("placement"))
    words.insert(words.end(), {"--placement", join(all_values(arguments, "placement"), ",")});
  append(words, worker_words(arguments));
  return words;
}

ExitCode check(const Arguments& arguments) {
  // Under torchrun, rank 0 does the whole check, and the others are ranks for its worker.
  const Torchrun torchrun = Torchrun::from_environment();
  WorkerOptions worker = worker_options(arguments);
  worker.launched_ranks = torchrun.ranks;
  worker.has_small_steps = true;
  const RankChoice ranks = rank_choice(arguments, torchrun.ranks);
  std::optional<RankHost> host;
  if (torchrun.ranks > 0) host.emplace(worker);
  if (torchrun.rank > 0) {
    host->wait_until_dismissed();
    return ExitCode::ok;
  }

  set_threads(arguments);
  const ProbeChoice choice =
      ProbeChoice::parse(all_values(arguments, "probes"), all_values(arguments, "skip"));
  Devices devices(worker);
  Bench bench(devices, {.timing = false, .tune = false, .worker = worker});
  const Request flags = request_from(arguments);
  const std::vector<KernelPlan> plans =
      plan_check(flags, choice, arguments.value("oracle"), ranks, bench, devices);

  // All that can be refused is, before the first probe runs.
  std::vector<Sweep> sweeps = sweeps_in(plans);
  devices.resolve_all(sweeps);
  std::vector<std::filesystem::path> files = files_of(sweeps);
  for (const KernelPlan& plan : plans) {
    files.push_back(plan.description.implementation.path);
    if (plan.description.oracle) files.push_back(plan.description.oracle->path);
  }
  const std::vector<Case> cases = expand(sweeps);
  refuse_unchecked_limits(cases);
  refuse_idle_worker_flags(arguments, mapped(plans, [](const KernelPlan& plan) {
                             return plan.description.implementation;
                           }));
  refuse_misplaced(cases);
  require_finite_inputs(cases);
  Output output(arguments, files, {.shows_results = false});
  tell_notes(sweeps, devices);
  std::ranges::for_each(unused_flags(flags, cases), tell);
  const auto uses_ranks = [&](const Probe& one) {
    return one.is_for_ranks() && choice.wants(one.name);
  };
  if (arguments.has("ranks") && std::ranges::none_of(probes(), uses_ranks))
    tell("--ranks has no effect, since none of the probes that use it is chosen");

  output.begin(record_from<RunContext>(make_context(arguments.command_line, devices)));
  std::ostream& terminal = output.has_data_on_stdout() ? std::cerr : std::cout;
  Outcome outcome;
  try {
    Progress progress(cases.size());
    outcome =
        run_check(plans, bench, devices,
                  {.run_flags = worker_words(arguments),
                   .own_flags = own_words(arguments, ranks),
                   .allowed = allowed_by(arguments),
                   .counts = arguments.has("json") || arguments.has("csv") || arguments.has("html"),
                   .working = [&](const std::string& id) { progress.show(id); },
                   .finished =
                       [&](const ReportRow& row) {
                         progress.advance();
                         output.add(row);
                       },
                   .print =
                       [&](const std::string& text) {
                         progress.clear();
                         terminal << text << std::flush;
                       }});
  } catch (...) {
    output.finish({.complete = false});
    terminal << "\nThe check was stopped before its last probe.\n";
    throw;
  }
  output.finish({.complete = true});
  return output.exit_code(outcome);
}

}  // namespace

Command check_command() {
  constexpr std::array of_run_only{"model",    "parallel", "partition-dim",
                                   "min-time", "max-time", "cache"};
  const auto is_shared = [&](const Flag& flag) { return !is_among(of_run_only, flag.name); };
  const std::vector<Flag> own{
      as_list({"probes", "NAME,...", "run only these probes"}),
      as_list({"skip", "NAME,...", "leave these probes out; that does not cause exit 3"}),
      {"oracle", "NAME", "your own reference implementation of a class, which runs in fp64"},
      allow_unverified_flag(),
      threads_flag()};
  return {"check",
          "Test a kernel on inputs that expose common bugs. Settings that you do not give as flags "
          "are varied",
          {"check --impl mine.py:orthogonalise --kernel ns --dtype bf16",
           "check --impl mine.py:step --kernel adamw --junit check.xml",
           "check --impl torch.optim:Muon --ranks 2,4", "check --device cuda"},
          all_flags({filtered(sweep_flags(), is_shared), own, rank_flags(), worker_flags(),
                     output_flags()}),
          check,
          "kernel impl impl-arg device dtype coeffs steps recipe probes skip ranks placement "
          "python json junit"};
}

}  // namespace muonbench::cli
