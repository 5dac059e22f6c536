#include "cli/gate.hpp"
#include "cli/output.hpp"
#include "harness/report/saved_report.hpp"
#include "kernels/support/errors.hpp"

namespace muonbench::cli {
namespace {

ExitCode compare(const Arguments& arguments) {
  const auto base = arguments.value("BASE");
  const auto now = arguments.value("NEW");
  if (!base || !now)
    throw InputError("compare needs two reports, as in 'muonbench compare base.json new.json'");
  Gate gate({*base, gate_rules(arguments)}, tell);
  SavedReport report = SavedReport::load(*now);
  gate.begin(report.context);

  Output output(arguments, {*base, *now}, {.shows_results = false});
  output.begin(report.context);
  for (const ReportRow& row : report.rows)
    gate.screen(row, [&](const ReportRow& r) { output.add(r); });
  gate.finish(report.ending);
  output.finish(report.ending);
  return output.exit_code(gate.outcome());
}

}  // namespace

Command compare_command() {
  const std::vector<Flag> reports{
      {"BASE", "FILE", "the baseline JSON report", "Options", true},
      {"NEW", "FILE", "the JSON report to compare with it", "Options", true}};
  return {"compare",
          "Compare two reports, and fail if a case is slower, costlier, less accurate or missing",
          {"compare base.json new.json", "compare base.json new.json --threshold 5% --markdown -",
           "compare h100.json b200.json --allow-different-hardware"},
          all_flags({reports, {allow_unverified_flag()}, rule_flags(), output_flags()}),
          compare};
}

}  // namespace muonbench::cli
