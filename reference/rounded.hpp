#pragma once

#include <cmath>

#include "reference/rounding.hpp"

namespace muonbench::reference {

/// A number in a kernel that rounds after every operation. With no format it is exact, as a setting
/// is on the host.
struct Rounded {
  double value = 0;
  const Format* format = nullptr;
  bool rounds_settings = false;  ///< a setting takes its type before it meets it, as in JAX

  static Rounded setting(double x) { return {x}; }
};

template <class Operation>
Rounded combined(const Rounded& a, const Rounded& b, Operation operation) {
  Rounded result = a.format != nullptr ? a : b;
  if (result.format == nullptr) return {operation(a.value, b.value)};
  const auto operand = [&](double x) {
    return result.rounds_settings ? result.format->round(x) : x;
  };
  result.value = result.format->round(operation(operand(a.value), operand(b.value)));
  return result;
}

inline Rounded operator+(const Rounded& a, const Rounded& b) {
  return combined(a, b, [](double x, double y) { return x + y; });
}
inline Rounded operator-(const Rounded& a, const Rounded& b) {
  return combined(a, b, [](double x, double y) { return x - y; });
}
inline Rounded operator*(const Rounded& a, const Rounded& b) {
  return combined(a, b, [](double x, double y) { return x * y; });
}
inline Rounded operator/(const Rounded& a, const Rounded& b) {
  return combined(a, b, [](double x, double y) { return x / y; });
}
inline Rounded operator-(double a, const Rounded& b) { return Rounded{a} - b; }
inline Rounded sqrt(const Rounded& a) {
  return combined(a, a, [](double x, double) { return std::sqrt(x); });
}
inline Rounded max(const Rounded& a, const Rounded& b) {
  return combined(a, b, [](double x, double y) { return std::max(x, y); });
}
inline Rounded pow(const Rounded& a, int power) {
  return combined(a, a, [=](double x, double) { return std::pow(x, power); });
}
inline Rounded unless_negative(const Rounded& condition, Rounded value) {
  if (condition.value < 0) value.value = 0;
  return value;
}
inline Rounded sign(const Rounded& a) {
  return combined(a, a, [](double x, double) { return (x > 0 ? 1.0 : 0.0) - (x < 0 ? 1.0 : 0.0); });
}

}  // namespace muonbench::reference
