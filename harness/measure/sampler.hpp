#pragma once

#include <functional>
#include <vector>

#include "harness/subjects/subject.hpp"
#include "harness/sweep/settings.hpp"

namespace muonbench {

/// A GPU that is kept busy slows its clock to stay under its power cap. Our kernel could keep it
/// busy, but another process's is called between messages, and so would run at a higher clock.
/// `rested` leaves the device idle before each sample, so that neither of them reaches the cap.
enum class Pace : std::uint8_t { back_to_back, rested };

/// Gathers one case's timings a round at a time, and says when there are enough. Other cases take
/// their rounds in between, so that no case has a slow spell of the machine to itself.
class Sampler {
 public:
  /// Times that are to be compared with another run's get more rounds, which span more of the
  /// machine's spells.
  explicit Sampler(const TimingSettings& settings, bool is_for_baseline = false);

  /// Warms the subject up, then takes some samples, each followed by one of the yardstick.
  void take_round(Subject& subject, const std::function<double()>& time_yardstick,
                  Pace pace = Pace::back_to_back);

  /// It has had its minimum of rounds and time, the median is known to 2%, and some samples fell in
  /// a calm spell.
  [[nodiscard]] bool is_settled() const;
  /// It has used up its time, or has all the samples that are worth keeping.
  [[nodiscard]] bool is_spent() const;

  [[nodiscard]] const std::vector<double>& samples_ms() const { return samples_ms_; }
  [[nodiscard]] const std::vector<double>& yardstick_ms() const { return yardstick_ms_; }

 private:
  [[nodiscard]] int samples_for_round(double call_seconds) const;

  TimingSettings settings_;
  int least_rounds_;
  std::vector<double> samples_ms_;
  std::vector<double> yardstick_ms_;
  int rounds_ = 0;
  double seconds_ = 0;
  double sampling_seconds_ = 0;
};

/// Leaves a GPU idle after so much work, so that it stays under its power cap.
void rest_after(double busy_seconds);

}  // namespace muonbench
