#include "harness/gate/outcome.hpp"

#include <algorithm>

#include "kernels/support/lists.hpp"

namespace muonbench {
namespace {

ExitCode code_for(Problem problem) {
  switch (problem) {
    case Problem::wrong:
    case Problem::less_accurate:
      return ExitCode::wrong_result;
    case Problem::slower:
    case Problem::costlier:
    case Problem::missing:
      return ExitCode::regression;
    case Problem::error:
    case Problem::unverified:
    case Problem::unclear:
      break;
  }
  return ExitCode::not_judged;
}

}  // namespace

ExitCode exit_code(const Outcome& outcome) {
  return outcome.empty() ? ExitCode::ok : std::ranges::min(mapped(outcome, code_for));
}

std::optional<Problem> problem_of(const ReportRow& row, const Allowed& allowed) {
  if (row.is_wrong()) return Problem::wrong;
  if (row.status == Status::error) return Problem::error;
  const bool wants_verdict = !allowed.no_verdict && !is_among(row.warnings, no_formula_warning);
  const bool is_in_doubt = is_among(row.warnings, "declined") ||
                           is_among(row.warnings, "too_big") ||
                           is_among(row.warnings, "implausible_time") ||
                           (row.status == Status::unverified && wants_verdict);
  if (is_in_doubt && !allowed.unverified) return Problem::unverified;
  return std::nullopt;
}

}  // namespace muonbench
