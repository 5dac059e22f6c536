#include "harness/report/writers/digest.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/core.h>

#include "harness/report/context.hpp"
#include "harness/report/standings.hpp"
#include "kernels/support/lists.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

class DigestWriter final : public ReportWriter {
 public:
  explicit DigestWriter(std::function<void(const Digest&)> write) : write_(std::move(write)) {}

  void begin(const RunContext& context) override { digest_.context = context; }
  void add(const ReportRow& row) override {
    ReportRow& kept = digest_.rows.emplace_back(row);
    kept.source = standing_fields(row);
    kept.against = {};
    kept.time_ms.samples = kept.yardstick_ms.samples = std::vector<double>();
  }
  void finish(const Ending& ending) override {
    digest_.ending = ending;
    for (const std::string& id : ending.gate.value_or(Ending::Gate{}).missing)
      digest_.rows.push_back({.id = id,
                              .kernel = id.substr(0, id.find('/')),
                              .status = Status::skipped,
                              .comparison = {.problem = Problem::missing}});
    write_(digest_);
  }

 private:
  std::function<void(const Digest&)> write_;
  Digest digest_;
};

std::string blind_spot(const std::vector<ReportRow>& rows) {
  double most = 1;
  for (const ReportRow& row : rows) {
    if (row.comparison.verdict == Change::unclear && !row.comparison.time_skipped)
      most = std::max(most, row.comparison.high.value_or(HUGE_VAL));
  }
  if (most == 1) return "";
  return fmt::format(
      "; a slowdown of {} is not ruled out",
      most < HUGE_VAL ? fmt::format("up to {:.0f}%", std::ceil(100 * (most - 1))) : "any size");
}

std::string not_compared(const std::vector<ReportRow>& rows) {
  std::vector<std::string> parts;
  for (const auto& [what, skipped] : {std::pair{"time", &Comparison::time_skipped},
                                      {"accuracy", &Comparison::accuracy_skipped}}) {
    const auto count = std::ranges::count_if(
        rows, [field = skipped](const ReportRow& row) { return row.comparison.*field; });
    if (count > 0) parts.push_back(fmt::format("the {} of {}", what, counted(count, "case")));
  }
  return parts.empty() ? "" : "; not compared: " + join(parts, " and ");
}

std::string counts_compared(const std::vector<ReportRow>& rows) {
  const auto count =
      std::ranges::count_if(rows, &Comparison::counts_compared, &ReportRow::comparison);
  return count == 0 ? "" : fmt::format("; the counts of {} were compared", counted(count, "case"));
}

std::string already_wrong(const std::vector<ReportRow>& rows) {
  const auto count = std::ranges::count_if(rows, &ReportRow::is_wrong);
  if (count == 0) return "";
  return fmt::format("; {} failed before too, so a new bug there would not be seen",
                     counted(count, "case"));
}

int rank(const ReportRow& row) {
  if (row.comparison.problem) return row.comparison.problem == Problem::missing ? 1 : 0;
  if (row.is_wrong() || row.status == Status::error) return 2;
  if (row.comparison.verdict == Change::unclear) return 3;
  return row.comparison.verdict == Change::faster ? 4 : 5;
}

std::string tally(const std::vector<std::string>& words) {
  std::vector<std::string> parts;
  std::map<std::string, int> counts;
  for (const std::string& word : words) {
    if (!word.empty() && counts[word]++ == 0) parts.push_back(word);
  }
  for (std::string& part : parts) part = fmt::format("{} {}", counts[part], part);
  return parts.empty() ? "none" : join(parts, ", ");
}

}  // namespace

std::string outcome_of(const ReportRow& row) {
  const Comparison& c = row.comparison;
  if (c.problem) return replace_all(name_of(problem_names, *c.problem), "_", " ");
  if (c.verdict) return name_of(change_names, *c.verdict);
  return row.status == Status::pass ? "" : row.status_name();
}

std::string interval_of(const Comparison& comparison) {
  if (!comparison.high) return comparison.low > 0 ? "over " + figure_text(comparison.low) : "-";
  return figure_text(comparison.low) + "-" + figure_text(comparison.high);
}

std::string Digest::build() const {
  return fmt::format("muonbench {} ({})", context.version, context.commit);
}

std::string Digest::status_line() const {
  return fmt::format("{}: {}{}", counted(rows.size(), "case"),
                     tally(mapped(worst_first(), &ReportRow::status_name)),
                     ending.complete ? "" : " (incomplete)");
}

std::string Digest::comparison_line() const {
  std::vector<std::string> outcomes;
  for (const ReportRow* row : worst_first()) {
    outcomes.push_back(outcome_of(*row));
    if (outcomes.back().empty())
      outcomes.back() =
          row->comparison.ratio || row->comparison.counts_compared ? "compared" : "without a ratio";
  }
  const RunContext::Baseline baseline = context.baseline.value_or(RunContext::Baseline{});
  return fmt::format("{}, {}{}{}{}{}{}", tally(outcomes),
                     baseline.threshold
                         ? fmt::format("at a threshold of {:.3g}%", 100 * *baseline.threshold)
                         : "against " + hardware_text(baseline.devices),
                     ending.complete ? "" : "; the report is incomplete", blind_spot(rows),
                     passed() && baseline.threshold ? already_wrong(rows) : "",
                     counts_compared(rows), not_compared(rows));
}

std::vector<const ReportRow*> Digest::worst_first() const {
  std::vector<const ReportRow*> sorted = mapped(rows, [](const ReportRow& row) { return &row; });
  std::ranges::stable_sort(sorted, {}, [](const ReportRow* row) {
    const Comparison& c = row->comparison;
    const bool has_changed = c.ratio > 0 && c.verdict && c.verdict != Change::same;
    return std::pair(rank(*row), has_changed ? -std::fabs(std::log(c.ratio.value_or(1))) : 0);
  });
  return sorted;
}

std::string score_line(const Ending& ending) {
  if (!ending.score) return "";
  return fmt::format("{} score: {:.4g} calls per second", ending.score->suite, ending.score->value);
}

std::unique_ptr<ReportWriter> digest_writer(std::function<void(const Digest&)> write) {
  return std::make_unique<DigestWriter>(std::move(write));
}

}  // namespace muonbench
