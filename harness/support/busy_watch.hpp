#pragma once

#include <optional>

namespace muonbench {

/// How long the calling thread's work would have taken if no other program had had its core.
class BusyWatch {
 public:
  /// The thread's processor time, or the process's over its threads if that is more. Empty if the
  /// thread slept or waited, since that is part of the work and no processor time shows it.
  [[nodiscard]] std::optional<double> seconds() const;

 private:
  struct Usage {
    long waits;
    double thread_seconds;
    double process_seconds;
  };
  static Usage now();

  Usage start_ = now();
};

}  // namespace muonbench
