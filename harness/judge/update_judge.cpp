#include <cmath>

#include <fmt/core.h>

#include "harness/judge/host_copy.hpp"
#include "harness/judge/judges.hpp"
#include "harness/judge/response_test.hpp"
#include "reference/vectors.hpp"

namespace muonbench {
namespace {

using reference::Bounded;
using reference::Element;

/// How one output array compares with its intervals.
struct Tally {
  Index outside = 0;
  Index first_outside = -1;
  float first_value = 0;
  Bounded first_bound;
  Index overflowed = 0;  ///< not finite, where a right kernel's need not be either
  double squared_error = 0;
  double squared_move = 0;
  double worst_ratio = 0;

  void note(Index position, float value, const Bounded& bound) {
    if (!bound.is_finite()) {
      overflowed += std::isfinite(value) ? 0 : 1;
    } else if (!bound.holds(value)) {
      if (outside++ > 0 && position > first_outside) return;
      first_outside = position;
      first_value = value;
      first_bound = bound;
    }
  }

  void measure(float value, const Bounded& bound, double start) {
    const double error = std::fabs(value - bound.exact);
    squared_error += error * error;
    squared_move += (bound.exact - start) * (bound.exact - start);
    const double allowed = std::max(bound.hi - bound.exact, bound.exact - bound.lo);
    if (error > worst_ratio * allowed) worst_ratio = error / allowed;
  }
};

struct Comparison {
  std::array<Tally, 3> tallies;  ///< the parameters, then the state
  Index moved = 0;               ///< elements whose exact value changes
  Index surely_moved = 0;        ///< and those where no rounding could hide that
};

// Compares `bounds`, which begin at `first`, with every period of `values`.
void compare_repeats(const std::vector<float>& values, const std::vector<Bounded>& bounds,
                     Index first, Index period, Tally& tally) {
  for (Index start = first; start < std::ssize(values); start += period) {
    const Index count = std::min(std::ssize(bounds), std::ssize(values) - start);
    const bool repeats =
        start > first &&
        same_bits({&values[start], static_cast<std::size_t>(count)}, &values[first]);
    if (repeats && tally.outside == 0) continue;
    for (Index i = 0; i < count; ++i) tally.note(start + i, values[start + i], bounds[i]);
  }
}

Comparison compare(const TrajectoryModel& model, const Input& input, const Outputs& outputs) {
  constexpr Index stretch = 1 << 13;
  const Index period = std::min(std::ssize(input.values), std::ssize(outputs.result));
  Comparison comparison;
  for (Index first = 0; first < period; first += stretch) {
    std::array<std::vector<Bounded>, 3> bounds;
    for (Index i = first;
         const Element& e : model.follow(first, std::min(stretch, period - first))) {
      const double start = reference::format_of(model.type).round(input.values[i]);
      comparison.tallies[0].measure(outputs.result[i++], e.p, start);
      comparison.moved += e.p.exact != start ? 1 : 0;
      comparison.surely_moved += e.p.holds(start) ? 0 : 1;
      bounds[0].push_back(e.p);
      bounds[1].push_back(e.state[0]);
      bounds[2].push_back(e.state[1]);
    }
    for (std::size_t i = 0; i <= outputs.state.size(); ++i) {
      compare_repeats(i == 0 ? outputs.result : outputs.state[i - 1], bounds.at(i), first, period,
                      comparison.tallies.at(i));
    }
  }
  return comparison;
}

// Gives whether it was sharp enough to tell the exact update from none.
bool judge_response(const TrajectoryModel& model, const Outputs& outputs, Verdict& verdict) {
  const UpdateResponse seen = test_response(model, outputs.result);
  verdict.response = seen.response;
  // In fp32 the intervals already show any slip that this could.
  if (&model.coarsest() == &reference::fp32_format) return false;
  constexpr std::size_t fewest_elements = 512;
  if (outputs.result.size() < fewest_elements) {
    verdict.warn(
        "response_not_judged",
        fmt::format("the response is judged only for at least {} elements", fewest_elements));
    return false;
  }
  if (!seen.finding.empty()) verdict.worsen(Status::fail, seen.finding);
  if (seen.rounds_settings) {
    verdict.warn(
        "rounded_settings",
        "the kernel rounds its settings to 16 bits, as JAX code often does. That is allowed, but a "
        "beta of 0.999 becomes 1 in bf16; keep the state in fp32 to avoid it");
  }
  return seen.noise < noise_limit * seen.move;
}

bool holds_all(const TrajectoryModel& model, std::span<const float> params) {
  const Index period = std::min(std::ssize(model.input->values), std::ssize(params));
  for (Index first = 0, count = 32; first < period; first += count, count = 1 << 13) {
    for (Index i = first;
         const reference::Element& e : model.follow(first, std::min(count, period - first))) {
      for (Index repeat = i++; repeat < std::ssize(params); repeat += period) {
        if (!e.p.holds(params[repeat])) return false;
      }
    }
  }
  return true;
}

// Of the first few parameters, which is enough to rule most alternatives out.
double distance_of_first(const TrajectoryModel& model, std::span<const float> params) {
  const Index count = std::min({std::ssize(model.input->values), std::ssize(params), Index{64}});
  return reference::norm(reference::minus({params.begin(), params.begin() + count},
                                          model.emulate(count, TrajectoryModel::Style::exact)));
}

// In 16 bits the intervals are wide enough to hold many methods, and any fault of an fp32 kernel.
// So another method must also be much nearer, with a response that fits, and a coarser type must
// account for an error that is noise, and of its size.
bool explains(const TrajectoryModel& model, const TrajectoryModel& claimed, double claimed_distance,
              std::span<const float> params) {
  const bool is_coarser = model.type != claimed.type || model.state_type != claimed.state_type;
  constexpr std::size_t enough_to_tell_noise = 64;
  if (is_coarser && params.size() < enough_to_tell_noise) return false;
  const auto fits = [&format = reference::format_of(model.type)](float x) {
    return format.round(x) == x;
  };
  if (model.type != claimed.type && !std::ranges::all_of(params, fits)) return false;
  if (!is_coarser && !(5 * distance_of_first(model, params) < claimed_distance)) return false;
  if (!holds_all(model, params)) return false;
  if (&model.coarsest() == &reference::fp32_format) return true;
  const UpdateResponse seen = test_response(model, params);
  return seen.finding.empty() &&
         (!is_coarser || (10 * seen.scatter > seen.noise && 2 * seen.scatter > seen.error)) &&
         (model.steps == 0 || seen.error <= 0.05 * seen.move);
}

// Intervals hold a result or they do not, so a slip is either at no distance or out of reach.
std::string diagnose(const Case& c, const TrajectoryModel& claimed, std::span<const float> params) {
  const double claimed_distance = distance_of_first(claimed, params);
  const auto distance = [&](const Claim& claim) {
    return explains(claimed.restated(claim), claimed, claimed_distance, params) ? 0 : HUGE_VAL;
  };
  return nearest_slip(c, {distance}).value_or(Slip{}).text;
}

// The bias correction cancels nearly all of the second beta in the first steps, and what is left
// can be less than one rounding to 16 bits.
void warn_of_hidden_beta(const TrajectoryModel& model, std::span<const float> params,
                         Verdict& verdict) {
  TrajectoryModel other = model;
  double& beta = other.hyperparameters.beta2;
  beta = 1 - 10 * (1 - beta);
  if (beta <= 0 || !holds_all(other, params.first(std::min<std::size_t>(params.size(), 4096))))
    return;
  verdict.warn("beta2_not_judged",
               fmt::format("a second beta of {:.6g} is within the rounding of these steps too; "
                           "'muonbench check' tests that beta",
                           beta));
}

}  // namespace

Verdict judge_update(const Case& c, const Input& input, const Outputs& outputs) {
  const TrajectoryModel model(c, input);
  const auto [tallies, moved, surely_moved] = compare(model, input, outputs);
  Verdict verdict{.judged = true};
  const Tally& params = tallies[0];
  verdict.accuracy.arithmetic_error =
      params.squared_error == 0 ? 0 : std::sqrt(params.squared_error / params.squared_move);
  verdict.accuracy.error_ratio = params.worst_ratio;

  constexpr std::array names{"parameters", "first-moment entries", "second-moment entries"};
  for (std::size_t i = 0; const Tally& tally : tallies) {
    const char* name = names.at(i++);
    if (tally.outside > 0) {
      verdict.worsen(Status::fail,
                     fmt::format("{} of {} {} are beyond rounding; element {} is {:.9g} and should "
                                 "be within [{:.9g}, {:.9g}]",
                                 tally.outside, outputs.result.size(), name, tally.first_outside,
                                 tally.first_value, tally.first_bound.lo, tally.first_bound.hi));
    } else if (tally.overflowed > 0) {
      verdict.worsen(
          Status::diverged,
          fmt::format("some {} overflow, which can also happen to a correct kernel on this input; "
                      "use a dtype and a --state-dtype with more range, or smaller gradients",
                      name));
    }
  }
  const bool is_sharp = c.settings->tests_response && verdict.status != Status::diverged &&
                        first_non_finite(outputs.result) < 0 &&
                        judge_response(model, outputs, verdict);
  // A few wrong elements are a fault in one place, and not another method.
  const bool is_widespread = params.outside * 50 > std::ssize(outputs.result);
  if (is_widespread || (verdict.status == Status::fail && is_sharp))
    verdict.looks_like = diagnose(c, model, outputs.result);

  if (verdict.status == Status::pass && moved > 0 && surely_moved == 0 && !is_sharp) {
    verdict.note_noise(
        c.implementation->is_ours(), "every parameter's update is smaller than its rounding error",
        ", so a kernel that does nothing would pass", "use a larger --lr or a higher precision");
  }
  if (verdict.status == Status::pass && c.implementation->is_users() && c.job.reads("adam-eps") &&
      &model.coarsest() != &reference::fp32_format && c.settings->probe.empty())
    warn_of_hidden_beta(model, outputs.result, verdict);
  return verdict;
}

}  // namespace muonbench
