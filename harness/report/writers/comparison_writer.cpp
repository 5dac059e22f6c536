#include <algorithm>
#include <iterator>
#include <ostream>

#include <fmt/core.h>

#include "harness/report/writers/digest.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

const char* colour_of(const ReportRow& row) {
  if (row.comparison.problem.has_value()) return "31";
  if (row.comparison.verdict == Change::faster) return "32";
  return row.comparison.verdict == Change::same ? "" : "33";
}

// The worst come last, beside the verdict, which is where a log is read.
void write_comparison(const Digest& digest, std::ostream& out, bool colour) {
  const auto line = [&](const std::string& outcome, const std::string& base, const std::string& now,
                        const std::string& ratio, const std::string& interval,
                        const std::string& id) {
    out << fmt::format("{} {:>8} {:>8} {:>6} {}{}\n", outcome, base, now, ratio,
                       digest.threshold() ? fmt::format("{:>11}  ", interval) : " ", printable(id));
  };
  std::vector<const ReportRow*> rows = digest.worst_first();
  // A case that is rightly skipped is only counted.
  std::erase_if(rows, [](const ReportRow* row) {
    return row->status == Status::skipped && !row->comparison.problem;
  });
  std::size_t width = 7;
  for (const ReportRow* row : rows) width = std::max(width, printable(outcome_of(*row)).size());
  line(std::string(width, ' '), "base ms", "new ms", "ratio", "interval", "case");

  const auto is_plain = [](const ReportRow* row) {
    return !row->comparison.problem &&
           (!row->comparison.verdict || row->comparison.verdict == Change::same);
  };
  std::vector<const ReportRow*> ordered = filtered(rows, is_plain);
  std::remove_copy_if(rows.rbegin(), rows.rend(), std::back_inserter(ordered), is_plain);
  for (const ReportRow* row : ordered) {
    line(
        painted(fmt::format("{:<{}}", printable(outcome_of(*row)), width), colour_of(*row), colour),
        figure_text(row->comparison.baseline_ms), figure_text(row->time_ms.median),
        figure_text(row->comparison.ratio), interval_of(row->comparison), row->id);
    if (!row->comparison.detail.empty())
      out << std::string(width + 1, ' ') << printable(row->comparison.detail) << '\n';
  }
  const char* passed = digest.is_gate() ? "Gate passed" : "Other hardware";
  out << '\n'
      << painted(digest.passed() ? passed : "Gate failed", digest.passed() ? "1;32" : "1;31",
                 colour)
      << ": " << printable(digest.comparison_line()) << '\n'
      << std::flush;
}

}  // namespace

std::unique_ptr<ReportWriter> comparison_writer(std::ostream& out, bool colour,
                                                bool follows_table) {
  return digest_writer([&out, colour, follows_table](const Digest& digest) {
    if (follows_table) out << '\n';
    write_comparison(digest, out, colour);
  });
}

}  // namespace muonbench
