#include "harness/measure/ceiling.hpp"

#include <algorithm>
#include <cmath>

#include "harness/measure/sampler.hpp"
#include "harness/support/interrupt.hpp"

namespace muonbench {
namespace {

// A GPU rests as it does before a case's sample, or its power cap would slow the ceiling alone.
double least_seconds(const PlainWork& work, const Timer& timer, int times) {
  double least = timer(times);
  throw_if_interrupted();
  if (!work.device().info().is_host) rest_after(least);
  return std::min(least, timer(times));
}

double copy_gbps(const PlainWork& work) {
  // Several copies in a row, so that what the last leaves in the cache counts for little.
  constexpr int copies = 8;
  const DeviceInfo& info = work.device().info();
  Index bytes = info.is_host ? std::max<Index>(info.cache_bytes, 32 << 20) : Index{1} << 29;
  while (info.memory_bytes > 0 && bytes > info.memory_bytes / 8) bytes /= 2;
  return 2.0 * copies * static_cast<double>(bytes) / least_seconds(work, work.copy(bytes), copies) /
         1e9;
}

}  // namespace

// An array library may take a thousand times as long for one dtype as for another. So its product
// starts small, and grows until it is long enough to time.
double Ceiling::gemm_tflops(const PlainWork& work, Precision dtype, int way) {
  constexpr double long_enough = 0.01;
  const DeviceInfo& info = work.device().info();
  const Index on_host = info.processors < 16 ? 1152 : 2304;
  const Index largest = info.is_host ? on_host : 8192;
  Index& side = sides_.at(way);
  if (side == 0) side = work.is_in_python() ? largest / (info.is_host ? 8 : 32) : largest;
  for (double best = 0;; side *= 2) {
    const double seconds = least_seconds(work, work.gemm(dtype, side, way), 1);
    best = std::max(best, 2 * std::pow(side, 3) / seconds / 1e12);
    if (side >= largest || seconds >= long_enough) return best;
  }
}

void Ceiling::measure(const PlainWork& work) {
  const Stopwatch watch;
  double rate = dtype_ ? 0 : copy_gbps(work);
  for (int way = 0; dtype_ && way < work.gemm_ways(); ++way)
    rate = std::max(rate, gemm_tflops(work, *dtype_, way));
  rates_.push_back(rate);
  burst_seconds_ = watch.seconds();
  since_burst_ = {};
}

void Ceiling::keep_up(const PlainWork& work) {
  while (rates_.size() < 2 || since_burst_.seconds() > 9 * burst_seconds_) measure(work);
}

double Ceiling::best() const { return std::ranges::max(rates_); }
double Ceiling::spread() const { return 1 - std::ranges::min(rates_) / best(); }

}  // namespace muonbench
