#pragma once

#include <optional>

#include "harness/measure/candidate.hpp"
#include "harness/measure/probes.hpp"
#include "harness/sweep/parts.hpp"

namespace muonbench {

struct MemoryNeed {
  double device_bytes = 0;
  /// The input, the reference and the checks; and the device's, if it is the host.
  double host_bytes = 0;
};

struct SavedFiles {
  std::string input;
  std::string output;
  std::string grads;
};

struct PartResult {
  Case c;
  std::optional<Plan> plan{};
  std::optional<double> time_ms{};
};

/// All that was found out about one case.
struct Result {
  Case c;
  Workload workload = workload_of(c);
  Verdict verdict{};
  bool emulated = false;
  MemoryNeed memory{};
  std::string implementation_version{};
  std::optional<Plan> plan{};
  bool tuned = false;
  std::vector<Candidate> candidates{};
  std::vector<PartResult> parts{};  ///< see parts.hpp
  std::size_t groups = 0;           ///< of parts, which were run one at a time

  std::vector<double> samples_ms{};
  std::vector<double> yardstick_ms{};
  std::optional<double> flops{};  ///< of one call, as it ran
  std::optional<double> time_ratio{};
  std::optional<double> adamw_ratio{};
  std::optional<double> ceiling{};  ///< in GB/s if it is bound by memory, and else in TFLOP/s
  std::optional<double> ceiling_spread{};
  std::optional<PhaseTimes> phases{};
  Communication communication{};
  std::optional<int> rank{};  ///< that it was dealt to
  Sensors sensors{};
  SavedFiles saved{};
  Counts counts{};
  std::vector<std::string> loaded_files{};  ///< by a user's kernel, which the fingerprint covers
  std::string fingerprint{};
  std::optional<Index> timed_calls_checked{};  ///< of another's kernel
  std::shared_ptr<const Result> against{};     ///< the other side of a paired gate
};

}  // namespace muonbench
