#pragma once

#include "harness/coeffs/ranking.hpp"

// What the figure of a ranking shows, apart from how it is drawn.

namespace muonbench::coeffs {

inline constexpr std::size_t most_curves = 7;

/// A set's polar error over the sampled matrices, at one step count.
struct ErrorPoint {
  int steps = 0;
  PolarError mean;
  double lower_quartile = 0;
  double upper_quartile = 0;
};

struct Curve {
  std::string name;
  std::vector<ErrorPoint> points{};  ///< by steps; none where the set cannot be recommended
  Schedule response{};               ///< the schedule whose f is drawn
  std::size_t style = 0;             ///< under `most_curves`, and its own within a comparison
};

/// The sets of one dtype, variant and normalisation.
struct Comparison {
  std::string title;
  /// Only one step count was ranked, so the points before it are part of the way through those.
  bool is_part_way = false;
  std::vector<Curve> curves{};
  std::vector<double> singular_values{};  ///< of the whole sample, normalised, within the rank
};

/// The user's sets come first, then those that win at some step count, then PyTorch's default.
std::vector<Comparison> comparisons_of(const Ranking& ranking, const Sample& sample);

}  // namespace muonbench::coeffs
