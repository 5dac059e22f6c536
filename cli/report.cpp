#include "cli/output.hpp"
#include "harness/report/saved_report.hpp"
#include "kernels/support/lists.hpp"
#include "kernels/support/text.hpp"

namespace muonbench::cli {
namespace {

void relabel(std::vector<SavedReport>& reports, const Arguments& arguments) {
  const std::string all = join(arguments.values.at("label"), ",");
  const std::vector<std::string> labels = mapped(split(all, ','), checked_label);
  if (labels.size() != reports.size())
    throw InputError("give one for each report, in order; there {} for {}",
                     labels.size() == 1 ? "is 1" : fmt::format("are {}", labels.size()),
                     counted(reports.size(), "report"));
  for (std::size_t i = 0; i < labels.size(); ++i) {
    if (!reports[i].context.machines.is_null())
      throw InputError("report {} already holds several machines; label its parts instead", i + 1);
    reports[i].context.source["label"] = labels[i];
  }
}

ExitCode report(const Arguments& arguments) {
  if (!arguments.has("REPORT"))
    throw InputError("report needs a saved report, as in 'muonbench report r.json'");
  const std::vector<std::string>& names = arguments.values.at("REPORT");
  std::vector<SavedReport> reports = mapped(names, SavedReport::load);
  if (arguments.has("label")) in_context("--label", [&] { relabel(reports, arguments); });
  Output output(arguments, {names.begin(), names.end()}, {.takes_label = false});
  const auto [context, rows, ending] = join_reports(std::move(reports), tell);
  output.begin(context);
  for (const ReportRow& row : rows) output.add(row);
  output.finish(ending);
  return output.exit_code();
}

}  // namespace

Command report_command() {
  std::vector<Flag> flags = output_flags();
  *first_where(flags, [](const Flag& flag) { return flag.name == "label"; }) =
      as_list({"label", "NAME,...", "a name for each report, by which to compare them"});
  flags.push_back(
      {"REPORT", "FILE...",
       "JSON reports, or the FILE.partial of a run that was killed; - is standard input", "Options",
       true});
  return {"report",
          "Show saved reports, convert them to another format, or join and compare them",
          {"report r.json --csv r.csv --html r.html", "report h100.json b200.json --html both.html",
           "report old.json new.json --label 'driver 570,driver 580'",
           "report r.json.partial --json recovered.json"},
          flags,
          report};
}

}  // namespace muonbench::cli
