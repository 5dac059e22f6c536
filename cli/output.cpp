#include "cli/output.hpp"

#include <cstdlib>
#include <iostream>

#include <unistd.h>

#include "cli/destinations.hpp"
#include "harness/ranks/team.hpp"
#include "harness/report/standings.hpp"
#include "kernels/support/lists.hpp"
#include "kernels/support/text.hpp"

namespace muonbench::cli {
namespace {

namespace fs = std::filesystem;

struct Format {
  const char* flag;
  const char* help;
  WriterFactory writer;
};
constexpr std::array formats{
    Format{"json", "write the report as JSON; - is standard output", json_writer},
    Format{"csv", "write the report as CSV, one row per case", csv_writer},
    Format{"markdown", "write the report as Markdown, for a pull request or a job summary",
           markdown_writer},
    Format{"junit", "write the report as JUnit XML, one test per case", junit_writer},
    Format{"gbench", "write the report as Google Benchmark JSON, without failed cases",
           gbench_writer},
    Format{"html", "write the report as a self-contained HTML page with charts", html_writer}};

bool wants_colour(int descriptor) {
  const char* no_colour = std::getenv("NO_COLOR");
  return isatty(descriptor) != 0 && (no_colour == nullptr || *no_colour == '\0');
}

void check_distinct(const Arguments& arguments, const std::vector<fs::path>& inputs) {
  FileUses uses(inputs);
  for (const Format& format : formats) {
    const auto path = arguments.value(format.flag);
    if (!path) continue;
    uses.claim(format.flag, *path);
    if (!uses.take(*path + ".partial", fmt::format("the partial file of --{}", format.flag)))
      throw InputError("--{} {}: its .partial file is in use; choose another name", format.flag,
                       *path);
  }
}

}  // namespace

std::vector<Flag> output_flags() {
  std::vector<Flag> flags =
      mapped(formats, [](const Format& f) { return Flag{f.flag, "FILE", f.help, "Output"}; });
  flags.push_back(
      {"label", "NAME", "name this run, for when its report is joined with others", "Output"});
  return flags;
}

std::string checked_label(std::string_view text) {
  constexpr std::size_t longest = 60;
  const std::string_view label = trim(text);
  if (label.empty() || label.size() > longest || printable(label) != label)
    throw InputError("{} is no label: give 1 to {} printable characters", in_quotes(text), longest);
  return std::string(label);
}

std::vector<fs::path> output_files(const Arguments& arguments) {
  std::vector<fs::path> files;
  for (const Format& format : formats) {
    if (const auto path = arguments.value(format.flag); path && !is_stdout(*path))
      files.emplace_back(*path);
  }
  return files;
}

Output::Output(const Arguments& arguments, const std::vector<fs::path>& inputs,
               const OutputOptions& options)
    : shows_results_(options.shows_results) {
  if (options.takes_label) label_ = arguments.parsed("label", checked_label);
  if (label_ && !arguments.has("json"))
    tell("--label has no effect without --json, since only JSON reports can be joined");
  check_distinct(arguments, inputs);
  bool needs_partial = options.is_resumable;
  for (const Format& format : formats) {
    const auto path = arguments.value(format.flag);
    if (!path) continue;
    // One file is enough to resume from, and a JSON report is such a file itself.
    const bool keeps_unfinished =
        !is_stdout(*path) && std::exchange(needs_partial, false) && format.writer != json_writer;
    writers_.push_back(
        file_writer(is_stdout(*path) ? "-" : *path, format.writer,
                    {tell, options.resumed_rows, options.resumed.contains(partial_path(*path)),
                     keeps_unfinished}));
    data_on_stdout_ = data_on_stdout_ || is_stdout(*path);
  }
}

void Output::to_each(const std::function<void(ReportWriter&)>& write) {
  for (std::unique_ptr<ReportWriter>& writer : writers_) {
    try {
      if (writer) write(*writer);
    } catch (const std::exception& error) {
      tell(error.what());
      writer.reset();
      has_failed_ = true;
    }
  }
}

void Output::begin(const RunContext& unlabelled) {
  RunContext context = unlabelled;
  if (label_) context.source["label"] = *label_;
  std::ostream& terminal = data_on_stdout_ ? std::cerr : std::cout;
  const bool colour = wants_colour(data_on_stdout_ ? STDERR_FILENO : STDOUT_FILENO);
  // Open MPI 5 joins what it has read of a line to whatever comes next, on either stream.
  const bool could_garble_data = data_on_stdout_ && Launch::from_environment().has_launcher;
  if (shows_results_ && !could_garble_data) writers_.push_back(table_writer(terminal, colour));
  if (shows_results_ && !could_garble_data && has_rivals(context))
    writers_.push_back(standings_writer(terminal, colour));
  if (context.baseline && !could_garble_data)
    writers_.push_back(comparison_writer(terminal, colour, shows_results_));
  for (const auto& writer : writers_) writer->begin(context);
}

void Output::add(const ReportRow& row) {
  ++counts_[row.status];
  to_each([&](ReportWriter& writer) { writer.add(row); });
}

void Output::finish(const Ending& ending) {
  to_each([&](ReportWriter& writer) { writer.finish(ending); });
}

int Output::count(Status status) const { return counts_.contains(status) ? counts_.at(status) : 0; }

ExitCode Output::exit_code(Outcome outcome) const {
  if (has_failed_) outcome.insert(Problem::error);
  return muonbench::exit_code(outcome);
}

}  // namespace muonbench::cli
