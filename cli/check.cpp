#include "harness/probes/check.hpp"

#include <iostream>

#include <fmt/format.h>

#include "cli/gate.hpp"
#include "cli/output.hpp"
#include "cli/progress.hpp"
#include "cli/sweep_flags.hpp"
#include "harness/probes/pack/pack.hpp"
#include "harness/probes/requests.hpp"
#include "harness/report/context.hpp"
#include "harness/subjects/torchrun.hpp"
#include "harness/sweep/elsewhere.hpp"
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

ProbeChoice probe_choice(const Arguments& arguments) {
  return ProbeChoice::parse(all_values(arguments, "probes"), all_values(arguments, "skip"));
}

// Refuses all that can be, before the first probe runs.
std::vector<Case> vetted_cases(const std::vector<Sweep>& sweeps) {
  const std::vector<Case> cases = expand(sweeps);
  refuse_unchecked_limits(cases);
  refuse_misplaced(cases);
  require_finite_inputs(cases);
  return cases;
}

ExitCode run_probes(const Arguments& arguments, const WorkerOptions& worker,
                    const RankChoice& ranks, const PlayedPack* pack = nullptr) {
  set_threads(arguments);
  const ProbeChoice choice = probe_choice(arguments);
  Devices devices(worker);
  Bench bench(devices, {.timing = false, .tune = false, .worker = worker});
  Request flags = request_from(arguments);
  if (pack != nullptr) flags.at("impl").base = elsewhere;
  const std::vector<KernelPlan> plans =
      plan_check(flags, choice, arguments.value("oracle"), ranks, bench, devices);
  if (pack != nullptr && pack->has_lacked()) {
    throw std::runtime_error(
        "not judged: the pack lacks cases that are needed to tell what this class computes; make "
        "one with its settings as flags, and with --recipe for a Muon");
  }

  std::vector<Sweep> sweeps = sweeps_in(plans);
  devices.resolve_all(sweeps);
  std::vector<std::filesystem::path> files = files_of(sweeps);
  for (const KernelPlan& plan : plans) {
    files.push_back(plan.description.implementation.path);
    if (plan.description.oracle) files.push_back(plan.description.oracle->path);
  }
  if (pack != nullptr) append(files, pack->files());
  refuse_idle_worker_flags(arguments, mapped(plans, [](const KernelPlan& plan) {
                             return plan.description.implementation;
                           }));
  const std::vector<Case> cases = vetted_cases(sweeps);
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
                   .counts = pack == nullptr && (arguments.has("json") || arguments.has("csv") ||
                                                 arguments.has("html")),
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

// With a pack, a check's flags are shared out among --pack, its runner and --judge.
bool is_runners_flag(const std::string& flag) {
  return is_among(std::array{"impl", "impl-arg", "device", "preload"}, flag);
}
bool is_judges_flag(const std::string& flag) {
  return is_among(std::array{"probes", "skip", "allow-unverified", "threads"}, flag) ||
         is_among(names_in(output_flags()), flag);
}
bool is_packed_flag(const std::string& flag) {
  return flag == "probes" || flag == "skip" ||
         (find_row(sweep_options(), flag) != nullptr && !is_runners_flag(flag));
}

ExitCode make_pack(const Arguments& arguments) {
  FlagValues packed = arguments.values;
  for (const char* flag : {"pack", "threads"}) packed.erase(flag);
  for (const auto& [flag, values] : packed) {
    if (is_packed_flag(flag)) continue;
    throw InputError("--{} cannot be used with --pack{}", flag,
                     is_runners_flag(flag) || flag == "impl-timeout" ? "; give it to run.py"
                     : is_judges_flag(flag)                          ? "; give it to --judge"
                                                                     : "");
  }
  set_threads(arguments);
  const Request flags = request_from(arguments);
  const auto vet = [&](const std::vector<KernelPlan>& plans, Devices& devices) {
    std::vector<Sweep> sweeps = sweeps_in(plans);
    devices.resolve_all(sweeps);
    std::ranges::for_each(unused_flags(flags, vetted_cases(sweeps)), tell);
  };
  const std::filesystem::path folder = arguments.values.at("pack").back();
  const std::uintmax_t bytes = write_pack(folder, packed, flags, probe_choice(arguments), vet);
  std::cout << fmt::format(
      "Wrote a pack of {}. Copy it to the other machine, and run this there:\n"
      "  python {} --impl FILE.py:NAME --device NAME\n"
      "Then copy it back, and run this here:\n"
      "  muonbench check --judge {}\n",
      bytes_text(static_cast<double>(bytes)), shell_word((folder / "run.py").string()),
      shell_word(folder.string()));
  return ExitCode::ok;
}

ExitCode judge_pack(Arguments arguments) {
  for (const auto& [flag, values] : arguments.values) {
    if (flag == "judge" || is_judges_flag(flag)) continue;
    throw InputError("--{} cannot be used with --judge, since the folder says what was run", flag);
  }
  const std::filesystem::path folder = arguments.values.at("judge").back();
  if (folder.empty()) throw InputError("--judge needs the name of a folder");
  PlayedPack pack(folder);
  // The folder's text may set nothing but what it could have been given.
  const auto adopt = [&](const FlagValues& flags, const auto& is_allowed) {
    for (const auto& [flag, values] : flags) {
      if (!is_allowed(flag) || values.empty())
        throw std::runtime_error("not judged: the folder has a bad flag " + in_quotes(flag));
      if (flag == "skip" || !arguments.has(flag)) append(arguments.values[flag], values);
    }
  };
  adopt(pack.pack_flags(), is_packed_flag);
  adopt(pack.runner_flags(), is_runners_flag);
  const std::vector<std::string> kernels = items_of({all_values(arguments, "impl")});
  if (kernels.size() != 1 ||
      Implementation::parse(kernels.front(), elsewhere).kind != Implementation::Kind::python)
    throw std::runtime_error("not judged: the results are not those of one Python kernel");

  return run_probes(arguments, {}, {}, &pack);
}

ExitCode check(const Arguments& arguments) {
  if (arguments.has("pack")) return make_pack(arguments);
  if (arguments.has("judge")) return judge_pack(arguments);
  // Under torchrun, rank 0 does the whole check, and the others are ranks for its worker.
  const Torchrun torchrun = Torchrun::from_environment();
  WorkerOptions worker = worker_options(arguments);
  worker.launched_ranks = torchrun.ranks;
  worker.has_small_steps = true;
  const RankChoice ranks = rank_choice(arguments, torchrun.ranks);
  std::optional<RankHost> host;
  if (torchrun.ranks > 0) host.emplace(worker);
  if (host && torchrun.rank > 0) {
    host->wait_until_dismissed();
    return ExitCode::ok;
  }
  return run_probes(arguments, worker, ranks);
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
      {"pack", "DIR", "write the probes and a runner, for a machine that has no muonbench"},
      {"judge", "DIR", "judge the results that the runner has saved in such a folder"},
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
          "pack judge python json junit"};
}

}  // namespace muonbench::cli
