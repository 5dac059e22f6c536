#pragma once

#include <set>

#include "harness/report/saved_report.hpp"
#include "harness/run/bench.hpp"

namespace muonbench {

/// A sweep, split into what an earlier run finished and what is left.
struct Resumed {
  std::vector<ReportRow> rows;
  std::vector<Case> cases_left;
  std::set<std::filesystem::path> partial_files;  ///< that the earlier run left
};

/// `files` are the outputs, and `json` is the one of them that can be read back. With nothing to
/// resume, all is left. Refuses an earlier run that is of other hardware, another build or another
/// sweep.
Resumed resume(const std::vector<std::filesystem::path>& files, const std::filesystem::path& json,
               const RunContext& context, const RunOptions& options, const std::vector<Case>& cases,
               const Notify& notify);

}  // namespace muonbench
