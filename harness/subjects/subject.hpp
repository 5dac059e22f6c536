#pragma once

#include <span>

#include <boost/core/noncopyable.hpp>

#include "harness/judge/verdict.hpp"
#include "harness/subjects/counts.hpp"
#include "harness/sweep/settings.hpp"
#include "kernels/newton_schulz/newton_schulz.hpp"

namespace muonbench {

using Bytes = std::span<const std::byte>;

/// What passes between the ranks of a parallel case.
struct Communication {
  std::string buffers{};         ///< how they reach MPI; empty on one rank
  double bytes = 0;              ///< that all ranks send in one call
  std::vector<double> shares{};  ///< of each timed call, that the busiest rank did not compute in
};

/// The outputs of a case that is its own only part.
inline std::vector<Outputs> only(Outputs outputs) {
  std::vector<Outputs> all;
  all.push_back(std::move(outputs));
  return all;
}

/// Something that can compute one case and be timed: our kernel, or anyone else's.
/// A call is one orthogonalisation of the whole batch, or one optimizer step.
class Subject : boost::noncopyable {
 public:
  virtual ~Subject() = default;

  /// The result of each part from the initial state, by the very path that is timed.
  virtual std::vector<Outputs> compute() = 0;
  /// The seconds of one call.
  virtual double time_call(Cache cache) = 0;
  /// The same on a CPU, without the time for which other programs took its core, where that is
  /// known.
  virtual double time_undisturbed(Cache cache) { return time_call(cache); }
  /// The seconds of many calls in a row, with no pause between them.
  virtual double time_burst(int calls) = 0;
  /// The seconds of each part, timed alone.
  virtual std::vector<double> time_parts() { return {time_call(Cache::cold)}; }
  /// Of an optimizer in Python, over steps of their own that are not timed.
  virtual Counts count() { return {}; }
  /// One call inside a range that a profiler shows by name.
  virtual void profile(const std::string& name) = 0;
  /// Its parameters, gradients and state on the device, where this process holds them all at once.
  [[nodiscard]] virtual std::vector<Bytes> memory() const { return {}; }
  /// The seconds of a read of that memory, where only another process can reach it.
  virtual std::optional<double> time_own_yardstick(Cache /*cache*/) { return std::nullopt; }
  [[nodiscard]] virtual Communication communication() const { return {}; }
  /// What it runs on, such as a framework's version; empty for our own.
  [[nodiscard]] virtual std::string version() const { return ""; }

  // Only our own kernel on one rank shows its operations. For any other these do nothing.

  /// For the checked run of a Newton-Schulz case.
  virtual void call_after_each_step(const StepCallback& /*callback*/) {}
  /// One call, not recorded, through the subject's device or one that forwards to it.
  virtual void call(Device& /*device*/) const {}
  /// The products of one call, none of which is run.
  [[nodiscard]] virtual std::vector<Product> products() const { return {}; }
};

}  // namespace muonbench
