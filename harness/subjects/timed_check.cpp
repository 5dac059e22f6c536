#include "harness/subjects/timed_check.hpp"

#include <array>
#include <cmath>
#include <random>
#include <span>

#include <fmt/core.h>

#include "harness/judge/host_copy.hpp"
#include "reference/rounding.hpp"

namespace muonbench {
namespace {

// Work that is worth skipping shows in a sample of this size, which is read in microseconds.
constexpr Index sample_size = 1 << 14;
constexpr Index most_captured_whole = 1 << 18;
constexpr Index most_kept = 1 << 22;  // over all the calls of a pass

// A model's input is shorter than its arrays, and repeats. One matrix then stands for the batch.
Shape unit_of(const Case& c, const Input& input) {
  const Shape& shape = c.shape();
  const Index held = std::min(std::ssize(input.values), shape.elements());
  constexpr Index longest_period =
      4'194'301;  // a prime; varying more would cost more than the step
  if (!c.orthogonalises()) return {1, 1, std::min(held, longest_period)};
  return held == shape.elements() ? shape : Shape{1, shape.rows, shape.cols};
}

double squared(double x) { return x * x; }

}  // namespace

// The seed is not the case's, so that a kernel cannot know what is coming. But a probe is never
// timed, and a pack needs its scenarios to be the same each time.
TimedCheck::TimedCheck(const Case& c, const Input& input)
    : case_(c),
      input_(&input),
      unit_(unit_of(c, input)),
      random_(c.settings->probe.empty() ? std::random_device{}() : 0) {
  const Index elements = unit_.elements();
  const Index room = std::max<Index>(1, most_kept / static_cast<Index>(calls_in_a_pass()));
  captures_all_ =
      elements == c.shape().elements() && elements <= std::min(room, most_captured_whole);
  sampled_.resize(captures_all_ ? elements : std::min(room, sample_size));
  for (Index i = 0; Index& position : sampled_)
    position = captures_all_ ? i++ : random_.below(elements);
  std::ranges::sort(sampled_);
  for (const Index position : sampled_) origins_.push_back(static_cast<float>(origin_at(position)));
}

double TimedCheck::origin_at(Index position) const {
  if (!case_.is_optimizer()) return 0;
  const float value = input_->values[position];
  const Storage type = case_.element_type();
  return type == Storage::fp32 ? value : reference::format_of(type).round(value);
}

void TimedCheck::record(std::vector<float> captured) { kept_.push_back(std::move(captured)); }

bool TimedCheck::record_result(const std::vector<float>& result) {
  double moves = 0;
  double sizes = 0;
  for (Index i = 0; i < unit_.elements(); ++i) {
    moves += squared(result[i] - origin_at(i));
    sizes += squared(result[i]);
  }
  move_ = std::sqrt(moves / static_cast<double>(unit_.elements()));
  size_ = std::sqrt(sizes / static_cast<double>(unit_.elements()));
  std::vector<float> later;
  for (const Index position : sampled_) later.push_back(result[position]);
  return same_bits(later, kept_.back().data());
}

// A variation changes the order of sums, so the two results round independently, and differ by
// about sqrt(2) times the error of one. Where few numbers share that error it scatters widely, and
// the verdict itself allows 10 times the prediction. No shortcut in time is as exact as 1e-4.
void TimedCheck::allow_for(const Verdict& verdict) {
  const auto known = [](double x) { return std::isfinite(x) ? x : 0; };
  const reference::Accuracy& accuracy = verdict.accuracy;
  const auto count = static_cast<double>(sampled_.size());
  const double roundoff = reference::unit_roundoff(case_.dtype);
  double error = known(accuracy.arithmetic_error);
  if (case_.orthogonalises())
    error = std::max({error, known(error / accuracy.error_ratio), roundoff});
  const bool is_large = case_.orthogonalises() ? unit_.short_side() >= 16 : unit_.cols >= 256;
  double allowed = std::max(1e-4, (is_large ? 4 : 12) * error) * move_;

  // Each step rounds the parameters, perhaps stochastically, by up to a unit in their last place.
  if (case_.is_optimizer()) {
    allowed += (is_large ? 2 : 4) * reference::format_of(case_.element_type()).unit_roundoff *
               size_ * std::sqrt(static_cast<double>(calls_in_a_pass()));
  }
  double squares = count * squared(allowed);
  // Vector code and its scalar tail can break a tie differently, which turns one of Lion's steps.
  if (!case_.orthogonalises() && count >= 16)
    squares += 2 * squared(2 * case_.hyperparameters().lr);
  // Few of the parameters that have slack use it, but a few of the largest may be in the sample.
  allowed_squares_ =
      squares + count * squared(verdict.slack.rms) + 4 * squared(verdict.slack.largest);
}

TimedCheck::Pass TimedCheck::new_pass() {
  Pass pass{Variation::random(
      unit_, random_,
      case_.input->split.is_whole() ? std::nullopt : std::optional(case_.input->weights))};
  // The samples are spread over the unit's first and last repeats, and some others.
  const Index elements = case_.shape().elements();
  const Index last_repeat = (elements - 1) / unit_.elements();
  std::array<Index, 8> repeats{0, last_repeat};
  for (Index& repeat : std::span(repeats).subspan(2)) repeat = random_.below(last_repeat + 1);

  for (std::size_t i = 0; const auto& [position, sign] : pass.variation.places_of(sampled_)) {
    const Index repeated = position + repeats.at(i++ % repeats.size()) * unit_.elements();
    pass.positions.push_back(repeated < elements ? repeated : repeated - unit_.elements());
    pass.signs.push_back(sign);
  }
  return pass;
}

void TimedCheck::check(const Pass& pass, std::size_t number, const std::vector<float>& captured) {
  if (!allowed_squares_) return;
  const std::vector<float>& kept = kept_.at(number);
  double differences = 0;
  double kept_moves = 0;
  double moves = 0;
  Index moved = 0;
  for (std::size_t i = 0; i < kept.size(); ++i) {
    if (!std::isfinite(kept[i])) continue;
    const double value = pass.signs[i] * captured.at(captures_all_ ? pass.positions[i] : i);
    const double origin = origins_[i];
    differences += squared(value - kept[i]);
    kept_moves += squared(kept[i] - origin);
    moves += squared(value - origin);
    moved += kept[i] != origin ? 1 : 0;
  }

  std::string finding;
  if (!std::isfinite(differences)) {
    finding = "is not finite";
  } else if (differences > *allowed_squares_) {
    finding =
        fmt::format("is {:.3g} from the verified one, where rounding explains {:.3g}",
                    std::sqrt(differences / kept_moves), std::sqrt(*allowed_squares_ / kept_moves));
  } else if (moved >= 64 && moves < kept_moves / 100) {
    // In 16 bits the allowance can be as large as the update, but doing nothing still shows.
    finding = case_.is_optimizer() ? "was not updated as the verified one was"
                                   : "is far smaller than the verified one";
  }
  if (!finding.empty()) {
    throw WrongTimedCall(
        fmt::format("the result of timed call {} {}; each call gets new contents, and its result "
                    "is read as it returns, so look for a cached result, skipped work, or work "
                    "that goes on in the background",
                    checked_calls_ + 1, finding));
  }
  // Where noise is as large as the result, even another input's result would have passed.
  if (*allowed_squares_ <= static_cast<double>(kept.size()) * squared(std::max(size_, move_)))
    ++checked_calls_;
}

}  // namespace muonbench
