#pragma once

#include "harness/gate/baseline.hpp"
#include "harness/sweep/case.hpp"

namespace muonbench {

using RowSink = std::function<void(const ReportRow& row)>;
/// Runs some cases, and hands over a row for each.
using Measure = std::function<void(const std::vector<Case>& cases, const RowSink& finished)>;

struct GateOptions {
  std::optional<std::filesystem::path> baseline{};
  GateRules rules;
  int retries = 0;  ///< how often a case whose time is in doubt may be measured again
  std::optional<std::string> against{};  ///< instead of a baseline: the old kernel of a paired gate
};

/// Gathers the outcome of a command from its rows, on their way to the output. With a baseline it
/// first holds each row against that. Without one it leaves the rows unchanged.
class Gate {
 public:
  Gate(const GateOptions& options, Notify notify);

  /// Throws if the baseline is from other hardware.
  void begin(RunContext& context);
  /// Passes the row on with its `comparison`, or holds it back as a suspect.
  void screen(ReportRow row, const RowSink& keep);
  /// Measures each suspect until it is cleared or confirmed, and passes on the row that decided.
  void measure_suspects(const std::vector<Case>& cases, const Measure& measure,
                        const RowSink& keep);
  /// Passes on the suspects as they stand.
  void release_suspects(const RowSink& keep);
  void finish(Ending& ending);

  /// Known after `finish`.
  [[nodiscard]] const Outcome& outcome() const { return outcome_; }

 private:
  /// A case whose time is in doubt, with the measurement that is to be reported.
  struct Suspect {
    ReportRow row;
    int times_slower = 0;
  };

  [[nodiscard]] bool is_suspect(const Compared& comparison) const;
  void pass_on(const ReportRow& row, const RowSink& keep);
  void reconsider(ReportRow row, const RowSink& keep);

  std::optional<Baseline> baseline_;
  int retries_;
  Allowed allowed_;
  Notify notify_;
  std::map<std::string, Suspect> suspects_;
  Outcome outcome_;
  int unverified_ = 0;
  std::map<std::string, bool> has_run_;  ///< any case, for each implementation
  bool any_cost_compared_ = false;       ///< a time or a count
};

}  // namespace muonbench
