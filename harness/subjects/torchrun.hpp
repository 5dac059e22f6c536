#pragma once

#include "harness/subjects/worker.hpp"

namespace muonbench {

/// What torchrun told this process, if it launched it.
struct Torchrun {
  int rank = 0;
  int ranks = 0;  ///< 0 without torchrun

  static Torchrun from_environment();
};

/// Offers this process's place under torchrun as a rank of the worker that rank 0 starts. Every
/// process has one, and rank 0's tells the others to leave as it ends.
class RankHost : boost::noncopyable {
 public:
  explicit RankHost(const WorkerOptions& options);
  ~RankHost() { process_.ask_to_exit(); }

  /// On any rank but 0.
  void wait_until_dismissed() { process_.read_line(); }

 private:
  PythonProgram program_{"worker"};
  ChildProcess process_;
};

}  // namespace muonbench
