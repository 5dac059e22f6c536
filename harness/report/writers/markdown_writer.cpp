#include <algorithm>
#include <cctype>
#include <ostream>

#include <fmt/core.h>

#include "harness/report/context.hpp"
#include "harness/report/standings.hpp"
#include "harness/report/writers/digest.hpp"
#include "kernels/support/lists.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

// GitHub refuses a comment of over 65,536 characters; this leaves room for a few of the user's.
constexpr std::size_t most_bytes = 60'000;
constexpr std::size_t longest_cell = 500;

// In code, text makes no link, mention or emoji. A code span cannot safely hold all characters
// inside a table, and for those an element with entities stands in.
std::string code(std::string_view raw) {
  const std::string text =
      printable(start_of(raw, longest_cell)) + (raw.size() > longest_cell ? "..." : "");
  if (text.find_first_of("`|\\<>") == std::string::npos) return "`" + text + "`";
  std::string escaped;
  for (const unsigned char c : text) {
    const bool is_markup = c < 0x80 && std::ispunct(c) != 0;
    escaped += is_markup ? fmt::format("&#{};", static_cast<int>(c))
                         : std::string(1, static_cast<char>(c));
  }
  return "<code>" + escaped + "</code>";
}

std::string prose(const std::string& text) {
  const bool is_plain = text.size() <= longest_cell && text.find("www.") == std::string::npos &&
                        text.find_first_of("\\`*_[]<>|&#@~$!") == std::string::npos &&
                        text.find("://") == std::string::npos && printable(text) == text;
  return is_plain ? text : code(text);
}

std::string table_line(const std::vector<std::string>& cells) {
  return "| " + join(cells, " | ") + " |\n";
}

std::string case_cell(const ReportRow& row, const std::string& remark) {
  return code(row.id) + (remark.empty() ? "" : "<br>" + prose(remark));
}

std::string stressed(const std::string& word, bool is_bad) {
  return is_bad ? "**" + prose(word) + "**" : prose(word);
}

std::string result_line(const ReportRow& row) {
  std::string rate = row.gbps ? figure_text(row.gbps) + " GB/s" : "-";
  if (row.tflops) rate = figure_text(row.tflops) + " TFLOP/s";
  std::vector<std::string> warnings = mapped(row.warnings, code);
  if (row.emulated) warnings.push_back(code("emulated"));
  return table_line({stressed(row.status_name(), row.is_wrong() || row.status == Status::error),
                     case_cell(row, row.reason), figure_text(row.time_ms.median), rate,
                     figure_text(row.accuracy.polar_error),
                     figure_text(row.accuracy.arithmetic_error), join(warnings, " ")});
}

std::string change_line(const ReportRow& row) {
  return table_line({stressed(outcome_of(row), row.comparison.problem.has_value()),
                     case_cell(row, row.comparison.detail), figure_text(row.comparison.baseline_ms),
                     figure_text(row.time_ms.median), figure_text(row.comparison.ratio),
                     interval_of(row.comparison)});
}

bool needs_a_look(const ReportRow& row) {
  return row.comparison.problem.has_value() || row.is_wrong() || row.status == Status::error ||
         row.comparison.verdict == Change::unclear || row.comparison.verdict == Change::faster;
}

std::string head(const Digest& digest) {
  if (!digest.context.baseline) return "### muonbench: " + prose(digest.status_line()) + "\n\n";
  const char* passed = digest.is_gate() ? "the gate passed" : "ratios to other hardware";
  return fmt::format("### muonbench: {}\n\n{}.\n\n", digest.passed() ? passed : "the gate failed",
                     prose(digest.comparison_line()));
}

// It may take half of the room.
std::string standings_text(const Standings& standings) {
  std::string text;
  for (const auto& [claim, grounds] : standings.findings)
    text += fmt::format("**{}.** {}\n\n", prose(claim), prose(grounds));
  if (standings.lines.empty()) return text;
  const std::vector<Row> lines = table_of(standings);
  for (const Row& cells : lines) {
    if (text.size() > most_bytes / 2) break;
    text += table_line(mapped(cells, prose));
    if (&cells == &lines.front()) text += table_line(Row(cells.size(), "---"));
  }
  return text + "\n" + join(standings.footnotes, " ") + "\n\n";
}

void write_markdown(const Digest& digest, std::ostream& out) {
  const std::string titles =
      digest.context.baseline
          ? "| | case | base ms | new ms | ratio | interval |\n|---|---|--:|--:|--:|--:|\n"
          : "| status | case | ms | rate | polar error | arithmetic error | notes |\n"
            "|---|---|--:|--:|--:|--:|---|\n";
  const std::string top =
      head(digest) + (has_rivals(digest.context) ? standings_text(standings_of(digest.rows)) : "");
  // What needs a look is in the open, and the rest is folded away unless it is all there is.
  std::string open;
  std::string rest;
  std::size_t in_rest = 0;
  std::size_t written = 0;
  for (const ReportRow* row : digest.worst_first()) {
    const std::string line = digest.context.baseline ? change_line(*row) : result_line(*row);
    if (top.size() + open.size() + rest.size() + line.size() > most_bytes) break;
    (needs_a_look(*row) ? open : rest) += line;
    in_rest += needs_a_look(*row) ? 0 : 1;
    ++written;
  }

  out << top;
  if (!open.empty()) out << titles << open << '\n';
  if (!rest.empty() && open.empty() && !digest.threshold() && in_rest <= 30) {
    out << titles << rest << '\n';
  } else if (!rest.empty()) {
    out << fmt::format("<details><summary>{}</summary>\n\n{}{}\n</details>\n\n",
                       counted(in_rest, open.empty() ? "case" : "other case"), titles, rest);
  }
  if (written < digest.rows.size())
    out << fmt::format("{} did not fit here.\n\n", counted(digest.rows.size() - written, "case"));
  if (digest.ending.score) out << prose(score_line(digest.ending)) << ".\n\n";
  out << fmt::format("<sub>{}; {}; {}</sub>\n", prose(hardware_text(digest.context.devices)),
                     prose(digest.build()), prose(digest.context.date));
}

}  // namespace

std::unique_ptr<ReportWriter> markdown_writer(std::ostream& out) {
  return digest_writer([&out](const Digest& digest) { write_markdown(digest, out); });
}

}  // namespace muonbench
