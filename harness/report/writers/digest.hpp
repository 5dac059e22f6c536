#pragma once

#include <cmath>

#include "harness/report/row/row.hpp"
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
  /// Whether it gave any verdict, and not just ratios to other hardware.
  [[nodiscard]] bool is_gate() const {
    return threshold() ||
           std::ranges::any_of(rows, &Comparison::counts_compared, &ReportRow::comparison);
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

/// A suite's score: the geometric mean of calls a second, so that each case counts alike.
class Score {
 public:
  void add(const ReportRow& row) {
    if (row.status != Status::pass || !row.time_ms.median) return;
    log_sum_ += std::log(1e3 / *row.time_ms.median);
    ++cases_;
  }
  /// Only where every case passed and was timed.
  [[nodiscard]] std::optional<Ending::Score> of(const std::string& suite, std::size_t cases) const {
    if (cases_ != cases) return std::nullopt;
    return Ending::Score{suite, std::exp(log_sum_ / static_cast<double>(cases))};
  }

 private:
  double log_sum_ = 0;
  std::size_t cases_ = 0;
};

}  // namespace muonbench
