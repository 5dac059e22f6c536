#pragma once

#include <filesystem>
#include <map>
#include <set>

#include "harness/measure/paired_sampler.hpp"
#include "harness/measure/tuner.hpp"
#include "harness/measure/vendor_work.hpp"
#include "harness/run/fingerprint.hpp"
#include "harness/subjects/devices.hpp"
#include "harness/subjects/worker_subject.hpp"

namespace muonbench {

struct RunOptions {
  bool dry_run = false;
  bool verify = true;
  bool timing = true;
  bool tune = true;
  bool profile = false;
  std::optional<std::filesystem::path> save_folder{};
  WorkerOptions worker{};
  bool may_become_baseline = false;  ///< its times are to be compared with another run's
  /// The kernel that each case is timed against, in alternation, until `is_decided`.
  std::shared_ptr<const Implementation> against{};
  PairedSampler::IsDecided is_decided{};
  int sharing_host = 1;  ///< processes that run cases of their own in this machine's memory
  bool has_parallel_cases = false;  ///< in the whole sweep
  std::function<std::unique_ptr<Subject>(Device&, const std::vector<PlannedPart>&, const Input&)>
      parallel_subject{};
};

/// For each part of a case that another's kernel computes.
using TimedChecks = std::map<const PlannedPart*, TimedCheck>;

/// What the cases of one run share: devices, workers, and all that is measured only once.
class Bench {
 public:
  /// `devices` must outlive this.
  Bench(Devices& devices, RunOptions options) : devices_(&devices), options_(std::move(options)) {}

  [[nodiscard]] const RunOptions& options() const { return options_; }
  [[nodiscard]] Device& device(const Case& c) const { return devices_->get(c.device); }
  [[nodiscard]] bool times(const Case& c) const {
    return options_.timing && device(c).info().has_clock;
  }
  [[nodiscard]] bool tunes(const Case& c) const {
    return options_.tune && (times(c) || (options_.profile && device(c).info().has_clock));
  }

  /// Warms the device up, the first time.
  void get_ready(const Case& c);
  Tuning plan_for(const Case& c, const Input& input);
  /// For parts that are stepped together. All arguments must outlive it.
  std::unique_ptr<Subject> subject_for(const std::vector<PlannedPart>& parts, const Input& input,
                                       TimedChecks& checks);
  std::string fingerprint_of(const Case& c) { return fingerprints_.of(c, options_.against.get()); }
  /// The two sides of a paired gate have a process each, even if they are the same file.
  Worker& worker_for(const Implementation& implementation);
  /// In TFLOP/s for Newton-Schulz, and else in GB/s.
  double ceiling_for(const Case& c);

 private:
  Devices* devices_;
  RunOptions options_;
  Tuner tuner_;
  Fingerprints fingerprints_;
  std::set<const Device*> warmed_;
  std::map<const Device*, Ceilings> ceilings_;
  std::map<std::string, Worker> workers_;
};

}  // namespace muonbench
