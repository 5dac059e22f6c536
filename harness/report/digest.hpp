#pragma once

#include <optional>

#include "harness/report/report.hpp"
#include "harness/support/format.hpp"

// What the formats that sum a report up have in common. They count and sort before they write, so
// they keep a few fields of each row until the end.

namespace muonbench {

struct DigestRow {
  std::string id;
  std::string kernel;
  std::string status;
  std::string reason;
  std::vector<std::string> warnings;
  bool emulated = false;
  std::optional<double> time_ms, tflops, gbps, polar_error, arithmetic_error;

  // Against the baseline, if there was one.
  std::string verdict;
  std::string problem;  ///< why it fails the gate
  std::string detail;
  std::optional<double> baseline_ms, ratio, low, high;

  [[nodiscard]] bool is_wrong() const { return status == "fail" || status == "diverged"; }
  /// The problem, or else the verdict, or else the status where that is not `pass`.
  [[nodiscard]] std::string outcome() const;
  /// Such as "1.28-1.34".
  [[nodiscard]] std::string interval() const;
};

struct Digest {
  std::vector<DigestRow> rows;  ///< with one for each case of the baseline that is missing
  std::string hardware;
  std::string build;
  std::string date;
  std::string score;
  bool complete = false;

  bool has_baseline = false;
  bool passed = false;
  std::optional<double> threshold;  ///< none on other hardware, where times get no verdict
  std::string baseline_hardware;

  /// Such as "12 cases: 11 pass, 1 fail".
  [[nodiscard]] std::string status_line() const;
  /// Such as "1 slower, 11 same, at a threshold of 10%".
  [[nodiscard]] std::string comparison_line() const;
  /// Problems first, then changes by their size; the rest stay in order.
  [[nodiscard]] std::vector<const DigestRow*> worst_first() const;
};

/// Such as "standard-v1 score: 12.5 calls a second", or empty where the report has no score.
std::string score_line(const Json& ending);

/// Gathers a report, and gives it to `write` at the end.
std::unique_ptr<ReportWriter> digest_writer(std::function<void(const Digest&)> write);

}  // namespace muonbench
