#pragma once

#include <optional>

#include "harness/judge/verdict.hpp"
#include "harness/subjects/variation.hpp"
#include "harness/sweep/case.hpp"

namespace muonbench {

/// A call that was made for timing did not give the result that had been verified.
class WrongTimedCall : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The time of a call would say nothing about the kernel.
class CannotBeTimed : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Gives each timed call of another's kernel contents that it has not seen, and checks its result.
/// A pass is one call of Newton-Schulz, or an optimizer's whole trajectory from its first step. The
/// verified pass is kept at some random positions, and each later pass is a Variation of it.
class TimedCheck {
 public:
  struct Pass {
    Variation variation;
    /// Where it puts the positions that are kept, and with what signs.
    std::vector<Index> positions{};
    std::vector<float> signs{};
  };

  /// `input` must outlive this.
  TimedCheck(const Case& c, const Input& input);

  [[nodiscard]] std::size_t calls_in_a_pass() const {
    return std::max<std::size_t>(1, input_->gradients.size());
  }
  /// Whether results are to be captured whole, and not at the positions that are given.
  [[nodiscard]] bool captures_all() const { return captures_all_; }

  // The pass that is verified, on the input as it is.
  void start_verified_pass() { kept_.clear(); }
  [[nodiscard]] const std::vector<Index>& kept_positions() const { return sampled_; }
  void record(std::vector<float> captured);
  /// Whether the whole result, which was read later, is what the last call had left.
  [[nodiscard]] bool record_result(const std::vector<float>& result);
  /// Says how far right results may differ. Until then nothing is checked.
  void allow_for(const Verdict& verdict);

  // The passes that are timed.
  [[nodiscard]] Pass new_pass();
  /// The call of that number in its pass. Throws WrongTimedCall.
  void check(const Pass& pass, std::size_t number, const std::vector<float>& captured);
  [[nodiscard]] Index checked_calls() const { return checked_calls_; }

 private:
  /// What a result is measured from: the first parameters, or zero.
  [[nodiscard]] double origin_at(Index position) const;

  Case case_;
  const Input* input_;
  Shape unit_;  ///< what is varied, and then repeated to fill the case's shape
  bool captures_all_;
  reference::Random random_;
  std::vector<Index> sampled_;             ///< positions in the unit
  std::vector<float> origins_;             ///< at those
  std::vector<std::vector<float>> kept_;   ///< likewise, each result of the verified pass
  double move_ = 0;                        ///< the RMS of the verified result less its origin
  double size_ = 0;                        ///< the RMS of the verified result
  std::optional<double> allowed_squares_;  ///< the most that the squared differences may sum to
  Index checked_calls_ = 0;
};

}  // namespace muonbench
