#pragma once

#include <filesystem>

#include <boost/core/noncopyable.hpp>
#include <nlohmann/json.hpp>

#include "harness/subjects/devices.hpp"
#include "harness/subjects/operands.hpp"
#include "harness/subjects/yardstick.hpp"
#include "muonbench/muonbench_kernel.h"

// A user's library, inside its worker.

namespace muonbench {

struct Library {
  decltype(&muonbench_version) version = nullptr;
  decltype(&muonbench_prepare) prepare = nullptr;
  decltype(&muonbench_run) run = nullptr;
  decltype(&muonbench_release) release = nullptr;

  /// Throws InputError unless it loads and implements muonbench_kernel.h.
  explicit Library(const std::filesystem::path& path);
};

/// One case's arrays on their device, and the library's plan for it.
class LibraryCase : boost::noncopyable {
 public:
  /// From what `library_case` gave. The library and the devices must outlive this.
  LibraryCase(const Library& library, Devices& devices, nlohmann::json request);
  ~LibraryCase();

  /// Goes back to an optimizer's first step.
  void restart(const std::vector<float>& parameters);
  void run();
  /// The result's values at those positions, read as quickly as can be.
  [[nodiscard]] std::vector<float> capture(std::span<const Index> positions) const;
  /// Whether a call has written beside any of its arrays.
  [[nodiscard]] bool wrote_outside() const;
  double time_yardstick(Cache cache);

  [[nodiscard]] Device& device() const { return *device_; }
  [[nodiscard]] const GuardedArray& source() const { return arrays_[0]; }
  [[nodiscard]] const GuardedArray& result() const { return arrays_[1]; }

 private:
  void prepare();

  const Library* library_;
  nlohmann::json request_;  ///< which `task_` points into
  std::vector<double> coefficients_;
  std::vector<muonbench_block> blocks_;
  muonbench_case task_{};
  Device* device_;
  Device* host_;
  std::vector<GuardedArray> arrays_;  ///< the source, the result, and then the state
  std::optional<Yardstick> yardstick_;
  std::optional<void*> plan_;
  std::int64_t step_ = 0;
};

}  // namespace muonbench
