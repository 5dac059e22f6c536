#pragma once

#include "harness/ranks/team.hpp"
#include "harness/report/row/row.hpp"
#include "harness/run/bench.hpp"

namespace muonbench {

struct RowObserver {
  std::function<void(const Case&)> working;
  std::function<void(const ReportRow& row)> finished;
};

/// Runs some of a sweep's cases, and hands over a row for each. With a team, parallel cases run on
/// all its ranks, and a sweep that has none is dealt over them.
void measure_rows(const std::vector<Case>& cases, Devices& devices, RunOptions options,
                  const Team* team, const RowObserver& observer);

/// On any rank but 0: does as it is told, until it is told to leave. `cases` are the whole sweep.
void follow_orders(const Team& team, const std::vector<Case>& cases, Devices& devices,
                   const RunOptions& options);

}  // namespace muonbench
