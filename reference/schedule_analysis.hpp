#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "muonbench/spec/schedule.hpp"

// What a schedule does to one singular value: f, all of its steps composed.

namespace muonbench::reference {

double apply(const Schedule& schedule, double s);
std::vector<double> apply(const Schedule& schedule, std::span<const double> values);

struct Interval {
  double low = 0;
  double high = 0;

  [[nodiscard]] double magnitude() const { return std::max(-low, high); }
};

/// Every value that is taken on `inputs`. It comes from the turning points and not from samples, so
/// no narrow peak is missed.
Interval image(const Coefficients& step, Interval inputs);
Interval image(const Schedule& schedule, Interval inputs);

/// How much the smallest singular values grow.
double slope_at_zero(const Schedule& schedule);

/// The stretches of (0, upper] where f is negative, rising. Those under 0.2% apart are joined.
std::vector<Interval> reversed_stretches(const Schedule& schedule, double upper);

/// A result past this many times max(1, the largest input) has blown up.
inline constexpr double blow_up_factor = 2.5;
bool is_blown_up(double result, double largest_input);

/// The smallest s that the schedule blows up, or infinity if there is none below 1e6.
double stability_limit(const Schedule& schedule);

}  // namespace muonbench::reference
