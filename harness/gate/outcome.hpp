#pragma once

#include <set>

#include "harness/report/row/row.hpp"

namespace muonbench {

/// What a command came to: the kinds of problem that it met. It is empty if everything that was
/// asked for was judged, and is right.
using Outcome = std::set<Problem>;

/// Where several apply, the lowest that is not 0 wins.
enum class ExitCode : std::uint8_t {
  ok = 0,
  wrong_result = 1,
  bad_input = 2,
  not_judged = 3,
  regression = 4,
  interrupted = 130
};

ExitCode exit_code(const Outcome& outcome);

/// What the user accepts, with the --allow- flags.
struct Allowed {
  bool unverified = false;
  bool unclear = false;
  bool failing_baseline = false;
  bool other_hardware = false;
  bool no_verdict = false;              ///< a run that only times, and so asks for no verdict
  std::vector<std::string> costlier{};  ///< the counts that may rise
};

/// What is amiss with a case, taken alone. A case that is skipped because its settings do not go
/// together, such as a set of five steps in a sweep of four, was never a case to judge.
std::optional<Problem> problem_of(const ReportRow& row, const Allowed& allowed);

}  // namespace muonbench
