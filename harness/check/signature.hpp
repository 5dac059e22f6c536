#pragma once

#include <set>

#include "harness/subjects/worker.hpp"

namespace muonbench {

/// What a kernel lets its caller choose.
class Signature {
 public:
  /// Of our own kernels and of a library, which are given every setting.
  Signature() = default;
  /// Of a Python function.
  Signature(const Implementation& implementation, Worker& worker);

  /// Whether the kernel would follow a change of this option. Inputs can always change.
  [[nodiscard]] bool accepts(std::string_view option) const;
  /// The kernels that it may be. Throws InputError if only the user can tell.
  [[nodiscard]] std::vector<std::string> kernels() const;

 private:
  std::string function_;
  std::set<std::string, std::less<>> parameters_;
  bool takes_any_setting_ = true;
  std::optional<int> arrays_;  ///< empty if it takes any number
};

}  // namespace muonbench
