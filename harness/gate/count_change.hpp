#pragma once

#include "harness/gate/outcome.hpp"

namespace muonbench {

struct CountChange {
  bool is_compared = false;  ///< both rows have one of the counts
  std::optional<Problem> problem{};
  std::string text{};  ///< each count that changed, and from what to what
};

/// Counts are exact, so any rise is a problem unless it is allowed. So is a count that is lost.
CountChange compare_counts(const ReportRow& base, const ReportRow& now, const Allowed& allowed);

}  // namespace muonbench
