#include "harness/run/memory_need.hpp"

#include <fmt/core.h>

#include "harness/judge/judge.hpp"
#include "harness/judge/muon_run.hpp"
#include "harness/support/host.hpp"
#include "harness/sweep/parts.hpp"
#include "kernels/step/matrix_step.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

constexpr double fp32 = 4;
constexpr double fp64 = 8;

double real(Index count) { return static_cast<double>(count); }
double square_of(const Shape& shape) { return real(shape.short_side()) * real(shape.short_side()); }

double decomposition_bytes(const Shape& shape) {
  const bool sampled = shape.elements() > Judge::most_elements_in_full;
  // With the polar factor, which is kept in fp32.
  return real(sampled ? std::min<Index>(3, shape.batch) : shape.batch) *
         ((fp64 + fp32) * real(shape.matrix_elements()) + fp64 * square_of(shape));
}

/// Memory that grows with the elements of a part, and scratch that does not.
struct Cost {
  double each = 0;
  double scratch = 0;
};

Cost device_cost(const Case& c, const DeviceInfo& device) {
  Cost cost{real(2 * bytes_of(c.element_type())) + c.state_bytes_each() +
            (c.input->micro_batches > 1 ? fp32 : 0)};
  if (c.is_parallel()) {
    // A rank has its share of those, of Muon's directions and of what it is sent. On the CPU the
    // ranks may all be on this machine.
    const double ranks = c.partition.ranks;
    const double gathered = c.partition.mode == Parallel::duplicated ? ranks : 1;
    if (c.orthogonalises()) cost.each += (2 + gathered) * fp32;
    cost.each =
        device.is_host ? cost.each + fp32 * (1 + c.input->gradient_count()) : cost.each / ranks;
  }
  if (!c.orthogonalises()) return cost;
  // Another's kernel may take the whole batch at once.
  if (!c.implementation->is_ours() && c.is_matrix_optimizer()) cost.each += 5 * fp32;
  const NewtonSchulzSpec spec = c.newton_schulz();
  // Only a long side that is not transposed away can be so large that its square overflows.
  const double square = real(spec.side()) * real(spec.side());
  if (square * real(spec.shape.batch) > 1e15)
    return {cost.each, square * real(spec.shape.batch) * fp32};
  const Hyperparameters h = c.hyperparameters();
  const Plan plan = grouping_for(device, spec, c.settings->workspace_budget(), h);
  cost.scratch =
      real(c.is_matrix_optimizer()
               ? MatrixStep::workspace_bytes({&c.optimizer(), spec, plan, h}, device.side_multiple)
               : NewtonSchulz::workspace_bytes(spec, plan, device.side_multiple));
  // Both operands packed, or for the library's 16-bit products widened, with the result.
  if (device.is_host)
    cost.scratch += (c.dtype == Precision::fp32 ? 2 : 3) * fp32 *
                    real(plan.group * spec.shape.matrix_elements());
  return cost;
}

// Two sets of outputs, and the larger of a decomposition's workspace and the checks' copies.
Cost judging_cost(const Case& c) {
  Cost cost{2 * fp32 * (1 + real(std::ssize(c.state())))};
  if (!c.orthogonalises()) return cost;
  const Shape& shape = c.shape();
  const double side = real(c.newton_schulz().side());
  double copies = 3;
  if (c.is_matrix_optimizer()) {
    cost.each += fp32;  // the last result of Newton-Schulz
    copies = (muon_model_of(c).is_linear() ? 13 : 24) + c.input->iterations / 2.0;
  }
  cost.scratch =
      fp64 * (copies * real(shape.matrix_elements()) + 3 * side * side) +
      (c.norm() == Norm::aol && !c.is_matrix_optimizer() ? decomposition_bytes(shape) : 0);
  return cost;
}

double loading_bytes(const InputSource& source) {
  const bool builds_spectrum = !source.file && source.distribution.generator->build != nullptr;
  return (builds_spectrum ? 3 * fp64 * real(source.shape.matrix_elements()) : 0) +
         (source.grads != nullptr ? input_bytes(source, false) : 0);
}

/// The worst of the parts' costs, on each side.
struct Costs {
  Cost device;
  Cost host;
  double device_arrays = 0;
  double host_arrays = 0;

  Costs(const std::vector<Case>& parts, const DeviceInfo& info, bool verify) {
    for (const Case& part : parts) {
      for (const Case& blocks : block_cases(part)) {
        const Cost on_device = device_cost(blocks, info);
        Cost on_host = verify ? judging_cost(blocks) : Cost{};
        if (info.is_host)
          on_host = {on_host.each + on_device.each, on_host.scratch + on_device.scratch};
        take(device, device_arrays, on_device, blocks);
        take(host, host_arrays, on_host, blocks);
      }
    }
  }

 private:
  static void take(Cost& worst, double& arrays, const Cost& cost, const Case& part) {
    worst = {std::max(worst.each, cost.each), std::max(worst.scratch, cost.scratch)};
    arrays += cost.each * real(part.shape().elements());
  }
};

}  // namespace

double input_bytes(const InputSource& source, bool decomposed) {
  const Index elements = source.shape.elements();
  if (source.iterations == 0)
    return fp32 * real(elements) + (decomposed ? decomposition_bytes(source.shape) : 0);
  return fp32 * (1 + source.gradient_count()) * real(source.period());
}

MemoryNeed memory_need(const std::vector<Case>& parts, const DeviceInfo& device, bool verify) {
  const Costs costs(parts, device, verify);
  const InputSource& source = *parts.front().input;
  return {costs.device_arrays + costs.device.scratch,
          input_bytes(source, verify) +
              std::max(loading_bytes(source), costs.host_arrays + costs.host.scratch)};
}

std::vector<std::vector<Case>> groups_that_fit(const Case& c, const DeviceInfo& device, bool verify,
                                               const MemoryNeed& free) {
  std::vector<Case> whole = parts_of(c);
  if (c.is_parallel() || why_too_big(memory_need(whole, device, verify), free).empty())
    return {std::move(whole)};
  const Costs costs(whole, device, verify);
  constexpr double safe = 0.9;  // what is free changes, and libraries take some
  const double host_left = free.host_bytes - input_bytes(*c.input, verify) - costs.host.scratch;
  const double capacity =
      safe * std::min((free.device_bytes - costs.device.scratch) / costs.device.each,
                      host_left / std::max(1.0, costs.host.each));
  constexpr double most_groups = 10'000;
  if (capacity * most_groups < real(c.shape().elements()) || capacity < 1)
    return {std::move(whole)};
  return groups_of(c, static_cast<Index>(std::min(capacity, 1e18)));
}

MemoryNeed list_need(const Case& c, const DeviceInfo& device) {
  // Besides parameters and gradients, a guess: two arrays of state, and a temporary one, in fp32.
  const double each = real(2 * bytes_of(c.element_type())) + 3 * fp32;
  const double copies = std::max(1, c.layout.replicas());
  const double all = copies * each * real(c.shape().elements());
  if (device.is_host) return {all, all};
  return {all / std::max(1, c.layout.ranks), 0};
}

MemoryNeed judging_need(const Case& c) {
  const Cost cost = judging_cost(c);
  return {.host_bytes =
              input_bytes(*c.input, true) + cost.each * real(c.shape().elements()) + cost.scratch};
}

MemoryNeed free_memory(const Case& c, std::optional<Index> free_on_device, double held_bytes) {
  return {std::min(free_on_device ? real(*free_on_device) : HUGE_VAL,
                   c.settings->memory_budget.value_or(HUGE_VAL)),
          available_host_bytes() + held_bytes};
}

std::string why_too_big(const MemoryNeed& need, const MemoryNeed& free) {
  const auto shortage = [](const char* kind, double needed, double left) {
    return fmt::format("it needs {} of {} memory and {} is free; use a smaller shape or batch",
                       bytes_text(needed), kind, bytes_text(left));
  };
  if (need.device_bytes > free.device_bytes)
    return shortage("device", need.device_bytes, free.device_bytes);
  if (need.host_bytes <= free.host_bytes) return "";
  return shortage("host", need.host_bytes, free.host_bytes) +
         ", or set MUONBENCH_HOST_GIB if this machine is given more on demand";
}

}  // namespace muonbench
