#pragma once

#include <algorithm>
#include <cmath>

#include "reference/rounding.hpp"

namespace muonbench::reference {

/// An exact value, and an interval that holds whatever a right fp32 kernel has in its place.
/// Each operation widens the interval by two roundings, which leaves room for another order of
/// evaluation.
struct Bounded {
  double exact = 0;
  double lo = 0;
  double hi = 0;
  const Format* format = &fp32_format;  ///< the coarsest that results from it may be rounded to

  /// A setting, which a kernel rounds to fp32.
  static Bounded setting(double x) {
    const double slack = std::fabs(x) * fp32_format.unit_roundoff;
    return {x, x - slack, x + slack};
  }

  [[nodiscard]] Bounded stored_as(const Format& storage) const {
    return {exact, storage.round(lo), storage.round(hi), format};
  }
  /// False for a NaN.
  [[nodiscard]] bool holds(double x) const { return x >= lo && x <= hi; }
  [[nodiscard]] bool is_finite() const { return std::isfinite(lo) && std::isfinite(hi); }
};

inline Bounded widened(double exact, double lo, double hi, const Bounded& a, const Bounded& b) {
  const Format* format = a.format->unit_roundoff > b.format->unit_roundoff ? a.format : b.format;
  const double size = std::max(std::fabs(lo), std::fabs(hi));
  // A result that is exactly zero stays so; fp32 may flush one that is merely tiny.
  const double slack = size == 0 ? 0
                                 : size * (format->unit_roundoff + 0x1p-24) +
                                       std::max(format->smallest_spacing, 0x1p-126);
  const double overflow = size <= format->max ? 0 : HUGE_VAL;
  return {exact, lo - slack - overflow, hi + slack + overflow, format};
}

inline Bounded operator+(const Bounded& a, const Bounded& b) {
  return widened(a.exact + b.exact, a.lo + b.lo, a.hi + b.hi, a, b);
}
inline Bounded operator-(const Bounded& a, const Bounded& b) {
  return widened(a.exact - b.exact, a.lo - b.hi, a.hi - b.lo, a, b);
}
inline Bounded operator-(double a, const Bounded& b) { return Bounded{a, a, a} - b; }

inline Bounded operator*(const Bounded& a, const Bounded& b) {
  const auto [lo, hi] = std::minmax({a.lo * b.lo, a.lo * b.hi, a.hi * b.lo, a.hi * b.hi});
  return widened(a.exact * b.exact, lo, hi, a, b);
}
inline Bounded operator/(const Bounded& a, const Bounded& b) {
  if (b.holds(0)) return {a.exact / b.exact, -HUGE_VAL, HUGE_VAL, a.format};
  const auto [lo, hi] = std::minmax({a.lo / b.lo, a.lo / b.hi, a.hi / b.lo, a.hi / b.hi});
  return widened(a.exact / b.exact, lo, hi, a, b);
}

inline Bounded sqrt(const Bounded& a) {
  Bounded root = widened(std::sqrt(a.exact), std::sqrt(std::max(0.0, a.lo)), std::sqrt(a.hi), a, a);
  root.lo = std::max(0.0, root.lo);
  return root;
}
inline Bounded max(const Bounded& a, const Bounded& b) {
  return widened(std::max(a.exact, b.exact), std::max(a.lo, b.lo), std::max(a.hi, b.hi), a, b);
}
/// Of a base that is not negative.
inline Bounded pow(const Bounded& a, int power) {
  return widened(std::pow(a.exact, power), std::pow(a.lo, power), std::pow(a.hi, power), a, a);
}
/// `value` where `condition` is not negative, and else zero. Either, where its sign is in doubt.
inline Bounded unless_negative(const Bounded& condition, Bounded value) {
  if (condition.exact < 0) value.exact = 0;
  if (condition.hi < 0) return {0, 0, 0, value.format};
  if (condition.lo >= 0) return value;
  return {value.exact, std::min(0.0, value.lo), std::max(0.0, value.hi), value.format};
}
inline Bounded sign(const Bounded& a) {
  const auto of = [](double x) { return (x > 0 ? 1.0 : 0.0) - (x < 0 ? 1.0 : 0.0); };
  // A kernel that has overflowed may have either sign, or NaN.
  if (!a.is_finite()) return {of(a.exact), -HUGE_VAL, HUGE_VAL, a.format};
  return {of(a.exact), of(a.lo), of(a.hi), a.format};
}

}  // namespace muonbench::reference
