#include "harness/run/time_bound.hpp"

#include <fmt/core.h>

#include "harness/measure/statistics.hpp"

namespace muonbench {
namespace {

// The least that any known form of the recurrence does for a k x n matrix: half of one Gram matrix
// (k^2 n), one product with the input (2 k^2 n), and a symmetric k x k product (k^3) a step.
double least_flops(const Case& c) {
  if (!c.orthogonalises() || c.steps() == 0) return 0;
  const auto k = static_cast<double>(c.shape().short_side());
  return 3 * k * static_cast<double>(c.shape().elements()) +
         static_cast<double>(c.shape().batch) * (c.steps() - 1) * k * k * k;
}

}  // namespace

std::string why_too_fast(const Result& result, const DeviceInfo& device) {
  const Case& c = result.c;
  // A copy's speed says nothing of arrays that stay in the cache.
  const bool is_cached = c.settings->timing.cache == Cache::warm || device.cache_bytes == 0;
  if (!result.ceiling || result.samples_ms.empty() || (!c.orthogonalises() && is_cached)) return "";
  const double seconds = summarise(result.samples_ms).median / 1e3;
  double rate = result.bytes.value_or(0) / 1e9 / seconds;
  for (const PartResult& part : result.parts) {
    if (c.orthogonalises()) rate += least_flops(part.c) / 1e12 / seconds;
  }
  // A good kernel can beat a ceiling that was measured in a busy spell, a step in place can beat a
  // copy, and a CPU may have matrix units for a type that our ceiling only emulates.
  double margin = c.orthogonalises() ? 3 : 8;
  if (c.orthogonalises() && device.is_host && c.dtype != Precision::fp32) margin = 32;
  if (rate <= margin * *result.ceiling) return "";
  const char* unit = c.orthogonalises() ? "TFLOP/s" : "GB/s";
  return fmt::format(
      "a time of {:.3g} ms needs at least {:.3g} {}, and this device was measured at {:.3g} {}",
      1e3 * seconds, rate, unit, *result.ceiling, unit);
}

}  // namespace muonbench
