#include "harness/compare/accuracy_change.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "harness/report/digest.hpp"
#include "harness/report/lookup.hpp"

namespace muonbench {
namespace {

constexpr double fp32_rounding = 0x1p-23;
constexpr double method_slack = 1.1;

std::string rise(const std::string& measure, const Json& base, const Json& now, double factor,
                 double allowance) {
  const auto before = number_at(base, "accuracy." + measure);
  const auto after = number_at(now, "accuracy." + measure);
  if (!before || !after || *after <= factor * *before + allowance) return "";
  return fmt::format("{} rose from {} to {}", measure, figure_text(before), figure_text(after));
}

// A report that names no implementation ran the library's.
std::string plan_of(const Json& row) {
  std::string text;
  for (const auto& [key, value] : value_at(row, "plan").items()) {
    if (!value.is_null() && value != "library") text += key + json_text(value);
  }
  return text;
}

// A model has one for each of its shapes.
std::string plans_of(const Json& row) {
  std::string plans = plan_of(row);
  for (const Json& part : value_at(row, "breakdown")) plans += plan_of(part);
  return plans;
}

// The tuner may order the sums otherwise in each run, which moves the error below its prediction.
bool is_the_tuners_doing(const Json& base, const Json& now) {
  const Json& parts = value_at(now, "breakdown");
  const bool is_tuned =
      is_true(parts.is_array() && !parts.empty() ? parts.front() : now, "plan.tuned");
  return is_tuned && number_at(now, "accuracy.error_ratio").value_or(2) <= 1 &&
         plans_of(base) != plans_of(now);
}

}  // namespace

std::string accuracy_loss(const Json& base, const Json& now, double factor) {
  if (text_at(base, "variant") != text_at(now, "variant")) return "";
  std::string loss = rise("arithmetic_error", base, now, factor, fp32_rounding);
  if (is_the_tuners_doing(base, now)) loss.clear();

  // These hold the method's error too, which a changed set moves while the arithmetic stays right.
  // Rounding can add itself once to the first and twice to the second.
  const double rounding = std::max(number_at(base, "accuracy.arithmetic_error").value_or(0),
                                   number_at(now, "accuracy.arithmetic_error").value_or(0)) +
                          fp32_rounding;
  if (loss.empty()) loss = rise("polar_error", base, now, method_slack, rounding);
  if (loss.empty()) loss = rise("orthogonality_error", base, now, method_slack, 2 * rounding);
  return loss;
}

}  // namespace muonbench
