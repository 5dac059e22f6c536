#include "harness/subjects/yardstick.hpp"

#include <algorithm>

#include "harness/subjects/operands.hpp"
#include "harness/support/interrupt.hpp"
#include "harness/support/stopwatch.hpp"
#include "kernels/cpu/cache_lines.hpp"

namespace muonbench {
namespace {

constexpr Index host_bytes = 16 << 20;

// In a virtual machine some pages are half as fast as others, so a pass over any memory but the
// kernel's own can say little about the kernel. Small arrays pass too quickly to be timed.
Timer read_timer(Device& host, std::vector<Bytes> arrays, Cache cache) {
  std::size_t total = 0;
  for (const Bytes array : arrays) total += array.size();
  std::shared_ptr<GuardedArray> stand_in;
  if (total < 1 << 20) {
    stand_in = std::make_shared<GuardedArray>(host, Storage::fp32, host_bytes / 4);
    stand_in->fill(1);
    arrays = {stand_in->bytes()};
  }
  const Work read = [arrays, stand_in] { std::ranges::for_each(arrays, cpu::read_cache_lines); };
  return [&host, read, cache](int times) {
    if (cache == Cache::cold) host.flush_cache();
    return host.time(repeated(read, times));
  };
}

}  // namespace

// Reports are compared through the yardsticks, so they must never change.
Yardstick::Yardstick(const PlainWork& work, Precision precision)
    : timer_(work.device().info().is_host ? work.gemm(Precision::fp32, 512)
                                          : work.gemm(precision, 2048)) {}

Yardstick::Yardstick(const PlainWork& work, std::vector<Bytes> own, Cache cache) {
  const bool is_host = work.device().info().is_host;
  timer_ = is_host && !work.is_in_python() ? read_timer(work.device(), std::move(own), cache)
                                           : work.copy(is_host ? host_bytes : 128 << 20);
}

void warm_up(const PlainWork& work) {
  // Of an array library's device, only fp32 is certain.
  const Yardstick busy(work, work.is_in_python() ? Precision::fp32 : Precision::fp16);
  const bool host = work.device().info().is_host;
  const double seconds = host ? 0.1 : 3;
  const int times = host ? 1 : static_cast<int>(std::clamp(0.05 / busy.time(), 1.0, 500.0));
  for (const Stopwatch watch; watch.seconds() < seconds; throw_if_interrupted())
    static_cast<void>(busy.time(times));
}

}  // namespace muonbench
