#include "harness/verify/trajectory_model.hpp"

#include <fmt/core.h>

#include "kernels/support/text.hpp"

namespace muonbench {

using reference::Bounded;
using reference::Element;
using reference::Format;

TrajectoryModel::TrajectoryModel(const Case& c, const Input& given)
    : input(&given),
      gradients(c, given),
      step(reference::formula_of(c.kernel_name()).step),
      hyperparameters(c.hyperparameters()),
      steps(c.input->iterations),
      type(storage_of(c.dtype)),
      state_type(c.optimizer_job().state_type),
      rounds_every_operation(!c.implementation->is_ours()) {}

std::vector<Element> TrajectoryModel::follow(Index first, Index count) const {
  const Format& format = reference::format_of(type);
  const Format& state_format = reference::format_of(state_type);
  const auto known = [&](double value, const Format& stored) {
    const double x = stored.round(value);
    return Bounded{x, x, x, rounds_every_operation ? &stored : &reference::fp32_format};
  };
  std::vector<reference::StepSettings> settings;
  for (int t = 1; t <= steps; ++t) {
    reference::StepSettings& s = settings.emplace_back(hyperparameters, t);
    if (coupled_decay) s.weight_decay = {};
    if (!corrects_bias) s.bias1 = s.bias2 = Bounded::setting(1);
  }

  std::vector<Element> elements(count);
#pragma omp parallel for if (count > 256)
  for (Index i = 0; i < count; ++i) {
    Element& e = elements[i];
    e = {known(input->values[first + i], format), {known(0, state_format), known(0, state_format)}};
    for (int t = 0; t < steps; ++t) {
      const Bounded g = gradients.bounded(t, first + i, *e.p.format);
      step(e, coupled_decay ? g + Bounded::setting(hyperparameters.weight_decay) * e.p : g,
           settings[t]);
      e.p = e.p.stored_as(format);
      for (Bounded& state : e.state) state = state.stored_as(state_format);
    }
  }
  return elements;
}

namespace {

using Alternatives = std::vector<std::pair<TrajectoryModel, std::string>>;

// The likeliest come first.
Alternatives alternatives_to(const Case& c, const TrajectoryModel& claimed) {
  Alternatives all;
  const auto add = [&](std::string account) -> TrajectoryModel& {
    return all.emplace_back(claimed, std::move(account)).first;
  };
  const std::string name(c.kernel_name());
  add("the parameters, unchanged").steps = 0;
  for (int steps = claimed.steps - 1; steps >= std::max(1, claimed.steps - 10); --steps) {
    add(fmt::format("{} after {} steps, not {}", name, steps, claimed.steps)).steps = steps;
  }
  add(name + " without weight decay").hyperparameters.weight_decay = 0;
  add(name + " with the decay added to the gradient").coupled_decay = true;
  add(name + " without bias correction").corrects_bias = false;
  add(name + (claimed.hyperparameters.nesterov ? " with --no-nesterov" : " with --nesterov"))
      .hyperparameters.nesterov = !claimed.hyperparameters.nesterov;
  add(name + " stepping uphill").hyperparameters.lr *= -1;
  add(name + " with its default settings").hyperparameters = c.optimizer().defaults;
  for (const double decay : {0.01, 0.1})
    add(fmt::format("{} with --weight-decay {}", name, decay)).hyperparameters.weight_decay = decay;
  for (const double factor : {0.1, 0.5, 2.0, 10.0}) {
    add(fmt::format("{} with --lr {:g}", name, factor * claimed.hyperparameters.lr))
        .hyperparameters.lr *= factor;
  }
  for (const double beta : {0.9, 0.95, 0.98, 0.99, 0.999}) {
    add(fmt::format("{} with a second beta of {}", name, beta)).hyperparameters.beta2 = beta;
    add(fmt::format("{} with a first beta of {}", name, beta)).hyperparameters.beta1 = beta;
    add(fmt::format("{} with --momentum {}", name, beta)).hyperparameters.momentum = beta;
  }
  for (const OptimizerDescriptor& optimizer : optimizers()) {
    if (optimizer.family != Family::elementwise || &optimizer == &c.optimizer()) continue;
    // With the same rate, decay and betas, where those are not the defaults.
    TrajectoryModel& other = add(fmt::format("{}, not {}", optimizer.name, name));
    other.step = reference::formula_of(optimizer.name).step;
    other.hyperparameters = optimizer.defaults;
    for (double Hyperparameters::* setting : {&Hyperparameters::lr, &Hyperparameters::weight_decay,
                                              &Hyperparameters::beta1, &Hyperparameters::beta2}) {
      if (claimed.hyperparameters.*setting != c.optimizer().defaults.*setting)
        other.hyperparameters.*setting = claimed.hyperparameters.*setting;
    }
    other.hyperparameters.schedule = claimed.hyperparameters.schedule;
  }
  for (const auto& [type_name, type] : std::span(storage_names).subspan(1)) {
    add(fmt::format("{} with --state-dtype {}", name, type_name)).state_type = type;
  }
  return all;
}

}  // namespace

std::optional<std::string> diagnose_update(const Case& c, const Input& input,
                                           const std::vector<float>& params) {
  const Index count = std::min({std::ssize(input.values), std::ssize(params), Index{2048}});
  const TrajectoryModel claimed(c, input);
  const auto misses = [&](const TrajectoryModel& model) {
    const std::vector<Element> elements = model.follow(0, count);
    Index outside = 0;
    for (Index i = 0; i < count; ++i) outside += elements[i].p.holds(params[i]) ? 0 : 1;
    return outside;
  };
  // A few wrong elements are a fault in one place, not another method.
  if (misses(claimed) * 50 <= count) return std::nullopt;

  Alternatives alternatives = alternatives_to(c, claimed);
  for (const auto& [name, type] : std::span(storage_names).subspan(1)) {
    const auto fits = [&format = reference::format_of(type)](float x) {
      return format.round(x) == x;
    };
    if (!std::ranges::all_of(std::span(params).first(count), fits)) continue;
    TrajectoryModel& model =
        alternatives
            .emplace_back(claimed, fmt::format("{} with {} parameters", c.kernel_name(), name))
            .first;
    model.type = model.state_type = type;
  }
  for (const auto& [model, account] : alternatives) {
    if (misses(model) == 0) return account;
  }
  return std::nullopt;
}

}  // namespace muonbench
