#include "harness/judge/device_rounding.hpp"

#include <cmath>

#include <fmt/core.h>

#include "harness/judge/product_probe.hpp"
#include "reference/rounding.hpp"

namespace muonbench {
namespace {

// Two right kernels' errors differ by about as much, through the order of their operations.
constexpr double leeway = 2;

// The case in each coarser dtype that allows for so few bits, with its flag. The finest is first.
std::vector<std::pair<std::string, Case>> coarser_dtypes(const Case& c, int bits) {
  std::vector<std::pair<std::string, Case>> cases;
  for (const Precision dtype : {Precision::tf32, Precision::bf16}) {
    const double roundoff = reference::unit_roundoff(dtype);
    if (roundoff > reference::unit_roundoff(c.dtype) && roundoff >= std::ldexp(0.5, -bits))
      cases.emplace_back("--dtype " + name_of(precision_names, dtype), c).second.dtype = dtype;
  }
  return cases;
}

std::pair<std::string, Case> with_error_ratio(Case c, double ratio) {
  Settings settings = *c.settings;
  settings.limits.error_ratio = std::ceil(ratio);
  c.settings = std::make_shared<Settings>(std::move(settings));
  return {fmt::format("--max-error-ratio {:.0f}", std::ceil(ratio)), std::move(c)};
}

}  // namespace

const reference::ProductArithmetic* coarse_products(const Case& c) {
  const auto& known = c.device.arithmetic;
  if (!c.orthogonalises() || !known || !known->contains(c.dtype)) return nullptr;
  return coarseness_text(c.dtype, known->at(c.dtype)).empty() ? nullptr : &known->at(c.dtype);
}

void explain_by_device(const Case& c, Verdict& verdict,
                       const std::function<Verdict(const Case&)>& judge_as) {
  const reference::ProductArithmetic* products = coarse_products(c);
  if (products == nullptr) return;
  const std::string habit = "this device " + coarseness_text(c.dtype, *products);
  if (!std::isfinite(verdict.device_share)) {
    verdict.reason += "; " + habit;
    return;
  }
  const double expected = verdict.device_share * verdict.accuracy.arithmetic_error;
  auto lenient = coarser_dtypes(c, std::min(products->operands.bits, products->sums.bits));
  if (leeway * verdict.device_share < 1) {
    verdict.reason +=
        fmt::format("; {}, but that explains an error of only {:.2g}", habit, expected);
    // A slip is named only if the result passes as it, which takes a dtype that allows for this.
    if (verdict.looks_like.empty() && !lenient.empty())
      verdict.looks_like = judge_as(lenient.front().second).looks_like;
    return;
  }
  verdict.looks_like =
      fmt::format("rounding: {}, which puts a correct kernel about {:.2g} off", habit, expected);
  lenient.push_back(with_error_ratio(
      c, leeway * verdict.accuracy.error_ratio * std::fmax(1, verdict.device_share)));
  const auto* passing = first_where(
      lenient, [&](const auto& one) { return judge_as(one.second).status == Status::pass; });
  verdict.looks_like += passing != nullptr ? "; this result passes with " + passing->first
                                           : "; no flag lets this result pass";
}

}  // namespace muonbench
