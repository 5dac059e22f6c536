#pragma once

#include "harness/report/writers/writer.hpp"
#include "harness/support/format.hpp"

// What the formats that sum a report up have in common. They count and sort before they write, so
// they keep the typed members of each row until the end.

namespace muonbench {

/// The problem, or else the verdict, or else the status where that is not `pass`.
std::string outcome_of(const ReportRow& row);
/// Such as "1.28-1.34".
std::string interval_of(const Comparison& comparison);

struct Digest {
  RunContext context;
  std::vector<ReportRow> rows;  ///< with one for each case of the baseline that is missing
  Ending ending;

  [[nodiscard]] bool passed() const { return ending.gate && ending.gate->passed; }
  [[nodiscard]] Figure threshold() const {
    return context.baseline ? context.baseline->threshold : Figure();
  }
  [[nodiscard]] std::string build() const;
  /// Such as "12 cases: 11 pass, 1 fail".
  [[nodiscard]] std::string status_line() const;
  /// Such as "1 slower, 11 same, at a threshold of 10%".
  [[nodiscard]] std::string comparison_line() const;
  /// Problems first, then changes by their size; the rest stay in order.
  [[nodiscard]] std::vector<const ReportRow*> worst_first() const;
};

/// Such as "standard-v1 score: 12.5 calls per second", or empty where the report has no score.
std::string score_line(const Ending& ending);

/// Gathers a report, and gives it to `write` at the end.
std::unique_ptr<ReportWriter> digest_writer(std::function<void(const Digest&)> write);

}  // namespace muonbench
