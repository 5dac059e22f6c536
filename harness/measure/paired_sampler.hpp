#pragma once

#include <functional>
#include <random>
#include <vector>

#include "harness/sweep/settings.hpp"

namespace muonbench {

/// Times two kernels in pairs of calls, in a shuffled order, so that whatever the machine does to
/// one it does to the other. Entry i of both lists of samples is one pair.
class PairedSampler {
 public:
  using TimeCall = std::function<double(Cache)>;
  using IsDecided =
      std::function<bool(const std::vector<double>& old_ms, const std::vector<double>& new_ms)>;

  /// Each round is on newly allocated arrays, since some pages of memory are slower than others.
  static constexpr std::size_t pairs_in_a_round = 7;
  /// Fewer would not show how much the rounds differ.
  static constexpr std::size_t least_rounds = 4;

  PairedSampler(const TimingSettings& settings, IsDecided is_decided,
                unsigned seed = std::random_device{}())
      : settings_(settings), is_decided_(std::move(is_decided)), random_(seed) {}

  /// `spent` is the seconds that setting the two kernels up for it has taken.
  void take_round(const TimeCall& old_kernel, const TimeCall& new_kernel, double spent);
  /// It stops at the maximum of time, or when the verdict is decided after the minimum.
  [[nodiscard]] bool wants_more() const { return wants_more_; }
  [[nodiscard]] bool toss() { return random_() % 2 == 0; }

  [[nodiscard]] const std::vector<double>& old_ms() const { return old_ms_; }
  [[nodiscard]] const std::vector<double>& new_ms() const { return new_ms_; }

 private:
  TimingSettings settings_;
  IsDecided is_decided_;
  std::minstd_rand random_;
  std::vector<double> old_ms_;
  std::vector<double> new_ms_;
  double seconds_ = 0;
  bool wants_more_ = true;
};

}  // namespace muonbench
