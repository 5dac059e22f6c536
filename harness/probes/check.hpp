#pragma once

#include "harness/gate/outcome.hpp"
#include "harness/probes/check_plan.hpp"

namespace muonbench {

struct CheckOptions {
  std::vector<std::string> run_flags;  ///< words that each case's `run` command needs as well
  std::vector<std::string> own_flags;  ///< of this check, for the command that repeats a twin probe
  Allowed allowed;
  bool counts = false;  ///< a report is written, which can hold them
  /// A case is starting, by its id.
  std::function<void(const std::string&)> working;
  std::function<void(const ReportRow&)> finished;
  /// Lines for people, as each probe ends.
  std::function<void(const std::string&)> print;
};

/// Runs the probes, and says what their cases mean for each kernel:
/// - An exception, a crash or a hang is a failure. The last two also end their probe.
/// - A divergence is the method's or the dtype's, so it decides nothing.
/// - A shape that the kernel declines is rounded up to one that it takes.
/// - Whatever else it declines is not checked, which is a problem too.
Outcome run_check(const std::vector<KernelPlan>& plans, Bench& bench, Devices& devices,
                  const CheckOptions& options);

}  // namespace muonbench
