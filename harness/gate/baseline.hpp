#pragma once

#include <array>
#include <map>
#include <set>

#include <boost/core/noncopyable.hpp>

#include "harness/gate/outcome.hpp"
#include "harness/gate/time_change.hpp"
#include "harness/report/saved_report.hpp"

namespace muonbench {

struct GateRules {
  TimeRules time{};
  double error_factor = 2;
  Allowed allowed{};
};

struct Compared : Comparison {
  bool is_open = false;  ///< another measurement could settle its time
};

/// What the rows of a report are held against, one at a time: a saved report, or in a paired gate
/// the `against` of each row.
class Baseline : boost::noncopyable {
 public:
  Baseline(const std::filesystem::path& path, const GateRules& rules);
  /// For a paired gate against the implementation of this name.
  Baseline(const GateRules& rules, std::string name)
      : name_(std::move(name)), rules_(rules), is_paired_(true) {}
  ~Baseline() = default;

  [[nodiscard]] bool is_paired() const { return is_paired_; }

  /// Describes itself in the new report's context, and returns what the user should know.
  /// Throws if that is of other hardware, unless the rules allow it or there are counts to compare.
  std::vector<std::string> begin(RunContext& context);
  /// May be asked again about the same case. A paired gate then has its earlier pairs too.
  Compared compare(const ReportRow& row);
  /// Its cases that ran, and that `compare` has not been asked about. On other hardware, only
  /// those that have counts, and ran on a kind of device that the new report has too.
  [[nodiscard]] std::vector<std::string> missing() const;

 private:
  [[nodiscard]] bool is_expected(const ReportRow& base) const;
  [[nodiscard]] const ReportRow* counterpart(const std::string& id) const;
  void compare_results(const ReportRow& base, const ReportRow& row, Compared& comparison);
  void compare_time(const ReportRow& base, const ReportRow& row, Compared& comparison);
  TimeChange compare_all_pairs(const std::string& id, const Timings& before, const Timings& after);

  std::string name_;
  GateRules rules_;
  SavedReport report_;
  std::map<std::string, const ReportRow*> rows_;
  std::set<std::string> seen_;
  std::set<std::string> device_kinds_;  ///< of the new report
  /// The old and the new samples of the cases that a paired gate has left open.
  std::map<std::string, std::array<std::vector<double>, 2>> open_pairs_;
  bool is_paired_ = false;
  bool is_other_hardware_ = false;
  bool has_threads_ = false;
};

}  // namespace muonbench
