#pragma once

#include <optional>

#include <nlohmann/json_fwd.hpp>

#include "harness/subjects/child_process.hpp"
#include "harness/sweep/implementation.hpp"

namespace muonbench {

struct PythonOptions {
  std::string interpreter = "python3";
  double timeout_seconds = 300;  ///< for one request; compiling can take minutes
};

/// The process in which one Python implementation runs: python/worker.py, which has the protocol.
/// It starts when first asked, and again after a crash.
class PythonWorker {
 public:
  PythonWorker(Implementation implementation, PythonOptions options);
  PythonWorker(const PythonWorker&) = delete;
  PythonWorker& operator=(const PythonWorker&) = delete;
  ~PythonWorker();

  /// Sends a request and its arrays, and gives the answer; its array, if any, goes to `result`.
  /// Throws Unsupported, or std::runtime_error, where the answer is a refusal.
  nlohmann::json ask(const nlohmann::json& request,
                     const std::vector<std::span<const float>>& arrays = {},
                     std::span<float> result = {});
  [[nodiscard]] bool is_running() const { return process_.has_value(); }

 private:
  ChildProcess& process();

  Implementation implementation_;
  PythonOptions options_;
  std::filesystem::path scripts_;
  std::optional<ChildProcess> process_;
  std::string held_arrays_;    ///< the digest of those that the process was sent last
  std::string start_failure_;  ///< it would only fail again, and may be slow to
};

}  // namespace muonbench
