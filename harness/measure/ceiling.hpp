#pragma once

#include <array>
#include <optional>

#include "harness/subjects/plain_work.hpp"
#include "harness/support/stopwatch.hpp"

namespace muonbench {

/// The best that a device was seen to do: in TFLOP/s for a GEMM, or in GB/s for a copy, counting
/// the bytes read and the bytes written.
///
/// A shared machine is slow for seconds on end, so the best of many calls in a row can be far below
/// what a kernel does a moment later. A ceiling is therefore measured in short bursts, which its
/// user spreads over the time in which its kernels run.
class Ceiling {
 public:
  /// Without a dtype, that of a copy.
  explicit Ceiling(std::optional<Precision> dtype) : dtype_(dtype) {}

  /// One more burst.
  void measure(const PlainWork& work);
  /// The first few bursts, and later one more if they then take under a tenth of the time.
  void keep_up(const PlainWork& work);

  /// Of at least one burst.
  [[nodiscard]] double best() const;
  /// How far the slowest burst was below the best, as a share of it.
  [[nodiscard]] double spread() const;

 private:
  double gemm_tflops(const PlainWork& work, Precision dtype, int way);

  std::optional<Precision> dtype_;
  std::vector<double> rates_;
  std::array<Index, 2> sides_{};  ///< of the last GEMM in each way
  Stopwatch since_burst_;
  double burst_seconds_ = 0;
};

}  // namespace muonbench
