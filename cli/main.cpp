#include <csignal>
#include <iostream>
#include <thread>

#include <CLI/CLI.hpp>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/command.hpp"
#include "harness/ranks/team.hpp"
#include "harness/subjects/library_worker.hpp"
#include "harness/subjects/torchrun.hpp"
#include "harness/support/host.hpp"
#include "harness/support/interrupt.hpp"
#include "kernels/support/text.hpp"

namespace muonbench::cli {

void tell(const std::string& message) { std::cerr << "muonbench: " + printable(message) + "\n"; }

std::vector<Flag> all_flags(const std::vector<std::vector<Flag>>& lists) {
  std::vector<Flag> flags;
  for (const std::vector<Flag>& list : lists) append(flags, list);
  return flags;
}

namespace {

using Words = std::vector<std::string>;

// Under torchrun or an MPI launcher. The latter may have started torchrun, once on each machine.
int own_rank() {
  const Torchrun torchrun = Torchrun::from_environment();
  return torchrun.ranks > 0 ? torchrun.rank : Launch::from_environment().rank;
}

void declare(CLI::App& app, const Command& command, bool shows_all) {
  CLI::App& sub = *app.add_subcommand(command.name, command.summary);
  sub.allow_extras()->ignore_case()->require_subcommand(0, 1);
  const bool is_short = !shows_all && !command.usual_flags.empty();
  sub.footer("Examples:\n  muonbench " + join(command.examples, "\n  muonbench ") +
             (is_short ? "\n\nThese are the usual flags. --help-all lists the rest." : ""));
  sub.add_flag("--help-json")
      ->description("describe the flags as JSON, for programs")
      ->group(shows_all ? "Options" : "");
  for (const Command& subcommand : command.subcommands) declare(sub, subcommand, shows_all);
  const std::vector<std::string_view> usual = split(command.usual_flags, ' ');
  for (const Flag& flag : command.flags) {
    std::string name = flag.positional ? flag.name : "--" + flag.name;
    if (flag.negatable) name += ",!--no-" + flag.name;
    CLI::Option* option = flag.value_name.empty()
                              ? sub.add_flag(name)
                              : sub.add_option(name)->type_name(flag.value_name);
    option->description(flag.help)->group(flag.group);
    if (is_short && !flag.group.starts_with("Axes")) option->group("Options");
    if (is_short && !is_among(usual, flag.name)) option->group("");  // which hides it
    if (!flag.positional)
      option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
    else if (flag.value_name.ends_with("..."))
      option->expected(1, -1)->allow_extra_args();
  }
}

std::string flags_as_json(const Command& command) {
  Json flags = Json::array();
  for (const Flag& flag : command.flags) {
    if (flag.positional) continue;
    flags.push_back({{"name", flag.name},
                     {"value", flag.value_name},
                     {"help", flag.help},
                     {"negatable", flag.negatable},
                     {"repeatable", flag.is_list}});
  }
  return json_text({{"flags", flags}});
}

// With the name of a flag in lower case, and with '-' for '_'. CLI11's own ignore_case would
// compare every pair of flags, and triple the time of a start.
std::string plain_word(std::string word) {
  if (!word.starts_with("--")) return word;
  const std::string name = replace_all(lower_case(word.substr(0, word.find('='))), "_", "-");
  return word.replace(0, name.size(), name);
}

std::string as_typed(const std::string& word, const Words& command_line) {
  const auto typed = std::ranges::find(command_line, word, plain_word);
  return typed == command_line.end() ? word : *typed;
}

[[noreturn]] void reject_extra(const std::string& word, const Command& command) {
  if (!word.starts_with('-'))
    throw InputError("unexpected {}; separate a flag's values with commas and no spaces",
                     in_quotes(word));
  Words choices{"--help", "--help-all"};
  for (const Flag& flag : command.flags) {
    if (!flag.positional) choices.push_back("--" + flag.name);
    if (flag.negatable) choices.push_back("--no-" + flag.name);
  }
  reject_name("flag", word.substr(0, word.find('=')), choices);
}

// A script may override its own defaults by a later flag, so the last value wins, with a note. But
// some flags say what is to be judged, and exit 0 must not vouch for a value that was dropped.
Words notes_on_repeats(const Command& command, const Arguments& arguments) {
  constexpr std::array name_what_is_judged{"suite", "against", "baseline",
                                           "shard", "input",   "output"};
  Words notes;
  for (const Flag& flag : command.flags) {
    if (flag.is_list || flag.positional || !arguments.has(flag.name)) continue;
    const Words& values = arguments.values.at(flag.name);
    if (std::ranges::count(values, values.back()) == std::ssize(values)) continue;
    if (is_among(name_what_is_judged, flag.name))
      throw InputError("--{} takes one value, and was given {}", flag.name, values.size());
    notes.push_back(fmt::format("--{} was given more than once, and only the last, {}, was used",
                                flag.name, in_quotes(values.back())));
  }
  return notes;
}

Arguments collect(const CLI::App& sub, const Command& command, const Words& command_line) {
  Arguments arguments{command_line};
  for (const Flag& flag : command.flags) {
    const CLI::Option* option = sub.get_option(flag.positional ? flag.name : "--" + flag.name);
    if (option->count() == 0) continue;
    for (const std::string& value : arguments.values[flag.name] = option->results()) {
      if (value.starts_with("--"))
        throw InputError("--{} needs a value before {}", flag.name, as_typed(value, command_line));
    }
  }
  if (const Words extras = sub.remaining(); !extras.empty())
    reject_extra(as_typed(extras.front(), command_line), command);
  return arguments;
}

ExitCode run_chosen(const CLI::App& parent, const std::vector<Command>& commands,
                    const Words& command_line) {
  if (parent.get_subcommands().empty()) {
    if (!parent.remaining().empty()) row_named(commands, "command", parent.remaining().front());
    throw InputError("{0} needs a command, as in '{0} {1}'; --help lists them", parent.get_name(),
                     commands.front().name);
  }
  const CLI::App& chosen = *parent.get_subcommands().front();
  const Command& command = row_named(commands, "command", chosen.get_name());
  if (chosen.count("--help-json") > 0) {
    std::cout << flags_as_json(command) << '\n';
    return ExitCode::ok;
  }
  if (command.run == nullptr) return run_chosen(chosen, command.subcommands, command_line);
  const Arguments arguments = collect(chosen, command, command_line);
  const Words notes = notes_on_repeats(command, arguments);
  const ExitCode code = command.run(arguments);  // a refusal stays the only line
  if (own_rank() == 0) std::ranges::for_each(notes, tell);
  return code;
}

ExitCode dispatch(const Words& command_line) {
  const std::vector commands{
      run_command(),    check_command(),  verify_command(), compare_command(), report_command(),
      export_command(), coeffs_command(), train_command(),  list_command(),    devices_command()};
  CLI::App app(
      "Finds bugs in optimizers, and times their kernels: Newton-Schulz, Muon and its variants, "
      "Adam, AdamW, Lion, SGD, and any PyTorch or optax optimizer.",
      "muonbench");
  app.set_version_flag("--version", version_text());
  app.set_help_flag("-h,--help,--help-all", "show this help");
  app.get_formatter()->column_width(26);
  app.ignore_case()->require_subcommand(1);
  Words words = mapped(std::span(command_line).subspan(1), plain_word);
  std::ranges::reverse(words);  // as CLI11 wants them
  for (const Command& command : commands) declare(app, command, is_among(words, "--help-all"));

  if (command_line.size() < 2)
    throw InputError("name a command, as in 'muonbench run'; --help lists them");
  const std::string& first = command_line[1];
  if (!first.starts_with('-')) row_named(commands, "command", first);
  try {
    app.parse(words);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return ExitCode::ok;
  } catch (const CLI::ParseError& error) {
    throw InputError("{}; see --help", error.what());
  }
  return run_chosen(app, commands, command_line);
}

// Under a launcher, rank 0 usually has the same trouble, and its failing stops this rank before it
// says the same again.
ExitCode refuse(const char* cause, ExitCode code) {
  const int rank = own_rank();
  if (rank != 0) {
    static_cast<void>(std::signal(SIGTERM, SIG_DFL));
    std::this_thread::sleep_for(std::chrono::seconds(5));
  }
  tell(rank == 0 ? cause : fmt::format("rank {}: {}", rank, cause));
  return code;
}

// A file would otherwise take the number of a closed stream, and get what is printed.
void open_standard_streams() {
  for (int descriptor = 0; descriptor <= STDERR_FILENO; ++descriptor) {
    if (fcntl(descriptor, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

// A reader that leaves a pipe early, as `head` does, has had all that it wanted.
ExitCode after_flushing(ExitCode code) {
  struct stat out{};
  if (std::cout.flush() ||
      (fstat(STDOUT_FILENO, &out) == 0 && (S_ISFIFO(out.st_mode) || S_ISSOCK(out.st_mode))) ||
      code == ExitCode::not_judged)
    return code;
  tell("cannot write standard output");
  return code == ExitCode::ok ? ExitCode::not_judged : std::min(code, ExitCode::not_judged);
}

ExitCode guarded(const Words& command_line) {
  try {
    if (command_line.size() == 4 && command_line[1] == library_worker_command) {
      serve_library(std::stoi(command_line[2]), command_line[3]);
      return ExitCode::ok;
    }
    open_standard_streams();
    catch_signals();
    limit_threads(cpu_quota());
    const ExitCode code = dispatch(command_line);
    throw_if_interrupted();
    return after_flushing(code);
  } catch (const Interrupted&) {
    return ExitCode::interrupted;
  } catch (const InputError& error) {
    return refuse(error.what(), ExitCode::bad_input);
  } catch (const std::exception& error) {
    return refuse(error.what(), ExitCode::not_judged);
  }
}

}  // namespace
}  // namespace muonbench::cli

int main(int argc, char** argv) {
  return static_cast<int>(muonbench::cli::guarded({argv, argv + argc}));
}
