#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "harness/inputs/models/routing.hpp"

namespace muonbench {

enum class Cache : std::uint8_t { cold, warm };
inline constexpr auto cache_names =
    std::to_array<Named<Cache>>({{"cold", Cache::cold}, {"warm", Cache::warm}});

/// Where the fp64 reference is computed.
enum class ReferencePlace : std::uint8_t { automatic, cpu, cuda };
inline constexpr auto reference_names =
    std::to_array<Named<ReferencePlace>>({{"auto", ReferencePlace::automatic},
                                          {"cpu", ReferencePlace::cpu},
                                          {"cuda", ReferencePlace::cuda}});

struct AccuracyLimits {
  std::optional<double> orthogonality_error;
  std::optional<double> polar_error;
  std::optional<double> error_ratio;
};

struct TimingSettings {
  std::optional<double> min_seconds;
  std::optional<double> max_seconds;
  Cache cache = Cache::cold;

  /// A bound that the user gave wins over the other's default.
  [[nodiscard]] double at_least() const {
    return min_seconds.value_or(std::min(0.1, max_seconds.value_or(0.1)));
  }
  [[nodiscard]] double at_most() const {
    return max_seconds.value_or(std::max(5.0, 2 * at_least()));
  }
};

/// What is the same for all the cases of a sweep, whatever their jobs: inputs, limits and timing.
struct Settings {
  static constexpr int most_iterations = 10'000;
  static constexpr int default_iterations = 5;
  static constexpr int default_model_iterations = 2;  ///< each costs an SVD of every matrix checked

  std::string recipe;  ///< that some of these came from
  std::uint64_t seed = 0;
  double input_scale = 1;
  std::optional<int> iterations;
  std::vector<std::string> tensor_patterns;
  RoutingRules routing;
  std::optional<double> memory_budget;

  ReferencePlace reference = ReferencePlace::automatic;
  bool tests_response = false;
  bool diagnoses = true;  ///< looks for the method that a wrong Muon step came from, which is slow
  int calls = 1;          ///< on the same input, of which the last is judged
  bool allows_overwrite = false;
  bool is_counted = false;  ///< if it is a user's optimizer in Python; see Counts
  bool is_guarded = false;  ///< a Python kernel's arrays lie between guards
  bool is_eager = false;    ///< a Python kernel runs without torch.compile
  std::vector<Index>
      filter_window;        ///< if a Python kernel gets its matrix as a convolution's filter
  std::string doubt;        ///< why a class is not taken for the optimizer that its name mentions
  std::string probe;        ///< of `check`, that the sweep belongs to
  std::string run_command;  ///< that repeats it

  AccuracyLimits limits;
  TimingSettings timing;

  [[nodiscard]] Index workspace_budget() const {
    constexpr double usual = 0x1p32;
    return static_cast<Index>(std::min(usual, memory_budget.value_or(4 * usual) / 4));
  }
};

}  // namespace muonbench
