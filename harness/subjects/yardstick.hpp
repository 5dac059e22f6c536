#pragma once

#include "harness/subjects/plain_work.hpp"
#include "harness/subjects/subject.hpp"

namespace muonbench {

/// A piece of work that is timed between a case's samples. When the machine slows down, so
/// does it, and the ratio stays.
class Yardstick {
 public:
  /// For matrix kernels: a GEMM.
  Yardstick(const PlainWork& work, Precision precision);
  /// For a kernel that is bound by memory: on our CPU a read of the kernel's `own` arrays, which
  /// must outlive this, and elsewhere a copy.
  Yardstick(const PlainWork& work, std::vector<Bytes> own, Cache cache);

  [[nodiscard]] double time(int times = 1) const { return timer_(times); }

 private:
  Timer timer_;
};

/// Keeps the device busy until its clocks have settled.
void warm_up(const PlainWork& work);

}  // namespace muonbench
