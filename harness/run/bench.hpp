#pragma once

#include <filesystem>
#include <map>
#include <set>

#include "harness/measure/ceiling.hpp"
#include "harness/measure/paired_sampler.hpp"
#include "harness/measure/tuner.hpp"
#include "harness/subjects/devices.hpp"
#include "harness/subjects/worker_subject.hpp"
#include "harness/subjects/yardstick.hpp"
#include "harness/sweep/parts.hpp"

namespace muonbench {

struct RunOptions;

/// Hashes of what a case's row depends on and its id leaves out: the accuracy limits, and the
/// contents of its input file, of its --impl and --against, and of what those have loaded. Each
/// file is read once.
class Fingerprints {
 public:
  std::string of(const Case& c, const RunOptions& options,
                 const std::vector<std::string>& loaded_files);

 private:
  const std::string& of_file(const std::filesystem::path& path);

  std::map<std::filesystem::path, std::string> files_;
};

using Workers = std::map<std::string, Worker>;

struct RunOptions {
  bool dry_run = false;
  bool verify = true;
  bool timing = true;
  bool tune = true;
  bool profile = false;
  bool may_be_resumed = false;  ///< so its rows must say what a user's kernel has loaded
  bool judges_method = false;   ///< a right result can still be `useless`
  std::optional<std::filesystem::path> save_folder{};
  WorkerOptions worker{};
  /// Those that planning has started, which the first Bench takes over.
  std::shared_ptr<Workers> started_workers = std::make_shared<Workers>();
  bool may_become_baseline = false;  ///< its times are to be compared with another run's
  /// The kernel that each case is timed against, in alternation, until `is_decided`.
  std::shared_ptr<const Implementation> against{};
  PairedSampler::IsDecided is_decided{};
  int sharing_host = 1;  ///< processes that run cases of their own in this machine's memory
  /// Makes the subject of a --parallel case, where there are ranks.
  std::function<std::unique_ptr<Subject>(Device&, const std::vector<PlannedPart>&, const Input&)>
      parallel_subject{};
};

/// For each part of a case that another's kernel computes.
using TimedChecks = std::map<const PlannedPart*, TimedCheck>;

/// What the cases of one run share: devices, workers, and all that is measured only once.
class Bench {
 public:
  /// `devices` must outlive this.
  Bench(Devices& devices, RunOptions options)
      : devices_(&devices),
        options_(std::move(options)),
        workers_(std::exchange(*options_.started_workers, {})) {}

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
  std::string fingerprint_of(const Case& c, const std::vector<std::string>& loaded_files) {
    return fingerprints_.of(c, options_, loaded_files);
  }
  /// By the case's kernel and the old one so far. It is empty if that cannot be known of one.
  std::vector<std::string> files_loaded_for(const Case& c);
  /// The two sides of a paired gate have a process each, even if they are the same file.
  Worker& worker_for(const Implementation& implementation, int ranks = 0);
  Workers take_workers() && { return std::move(workers_); }
  /// On the case's device. Where that is an array library's, the case's own worker does it, since
  /// some devices serve one process at a time.
  PlainWork plain_work(const Case& c);
  /// That of a copy for work that is bound by memory, and else that of a GEMM in the case's dtype.
  Ceiling& ceiling_for(const Case& c, const Workload& work);

 private:
  Devices* devices_;
  RunOptions options_;
  Tuner tuner_;
  Fingerprints fingerprints_;
  std::set<const Device*> warmed_;
  std::map<std::pair<const Device*, std::optional<Precision>>, Ceiling> ceilings_;
  Workers workers_;
};

}  // namespace muonbench
