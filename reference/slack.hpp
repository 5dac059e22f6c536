#pragma once

#include "reference/optimizers.hpp"
#include "reference/rounding.hpp"

namespace muonbench::reference {

/// How far each parameter of a right kernel may be from the exact one, beyond the usual noise.
///
/// Some rules turn a small error in Newton-Schulz's result O into a large one. Where an entry is
/// within its error of zero, cautious decay may go either way, and AdaMuon's first step may have
/// either sign. NorMuon lifts a weak row's noise with the row. So each entry of O is moved by the
/// most that rounding could move it, and what then changes out of proportion is that entry's slack.
class Slack {
 public:
  /// `state_format` is that of the rescale's state.
  Slack(Rescale rescale, const Hyperparameters& h, const Format& state_format)
      : rescale_(rescale), h_(h), state_format_(&state_format) {}

  struct Step {
    const Matrix& orthogonal;  ///< O, exactly
    const Matrix& emulated;    ///< O, as a kernel that rounds every operation might have it
    double predicted_error;    ///< of O, over its norm
    const Matrix& direction;   ///< what the rescale makes of O
    const Matrix& parameters;  ///< before the step; only a cautious decay reads them
    double step_size;
    double decay_rate;
  };
  void add(const Step& step);

  [[nodiscard]] const Matrix& of_parameters() const { return slack_; }
  /// The norm of the largest error that a right kernel's state can have.
  [[nodiscard]] double of_state() const;

 private:
  Matrix direction_change(const Step& step, const Matrix& reach);

  Rescale rescale_;
  Hyperparameters h_;
  const Format* state_format_;
  Matrix slack_;
  std::vector<double> high_state_;  ///< if every entry of O had been larger by its reach
  std::vector<double> low_state_;
};

}  // namespace muonbench::reference
