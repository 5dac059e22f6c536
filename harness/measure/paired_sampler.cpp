#include "harness/measure/paired_sampler.hpp"

#include "harness/support/interrupt.hpp"
#include "harness/support/stopwatch.hpp"

namespace muonbench {

void PairedSampler::take_round(const TimeCall& old_kernel, const TimeCall& new_kernel,
                               double spent) {
  constexpr std::size_t enough_pairs = 2000;
  // A first call may compile, which is set-up and not measurement.
  const Stopwatch with_first_calls;
  old_kernel(Cache::warm);
  new_kernel(Cache::warm);
  if (!old_ms_.empty()) seconds_ += spent + with_first_calls.seconds();

  const Stopwatch watch;
  for (std::size_t pair = 0; pair < pairs_in_a_round && wants_more_; ++pair) {
    throw_if_interrupted();
    const bool old_goes_first = toss();
    const double first = (old_goes_first ? old_kernel : new_kernel)(settings_.cache);
    const double second = (old_goes_first ? new_kernel : old_kernel)(settings_.cache);
    old_ms_.push_back(1e3 * (old_goes_first ? first : second));
    new_ms_.push_back(1e3 * (old_goes_first ? second : first));
    wants_more_ = seconds_ + watch.seconds() < settings_.at_most();
  }
  seconds_ += watch.seconds();
  const bool may_stop =
      seconds_ >= settings_.at_least() && old_ms_.size() >= least_rounds * pairs_in_a_round;
  if (may_stop && (old_ms_.size() >= enough_pairs || is_decided_(old_ms_, new_ms_)))
    wants_more_ = false;
}

}  // namespace muonbench
