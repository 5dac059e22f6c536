#include "reference/optimizers.hpp"

#include <stdexcept>

namespace muonbench::reference {
namespace {

constexpr UpdateStep adamw_step([](auto& element, const auto& g, const auto& s) {
  auto& [m, v] = element.state;
  m = s.beta1 * m + (1 - s.beta1) * g;
  v = s.beta2 * v + (1 - s.beta2) * g * g;
  const auto step = s.lr / s.bias1 * (m / (sqrt(v) / sqrt(s.bias2) + s.eps));
  element.p = element.p * (1 - s.lr * s.weight_decay) - step;
});

constexpr UpdateStep lion_step([](auto& element, const auto& g, const auto& s) {
  auto& m = element.state[0];
  const auto step = s.lr * sign(s.beta1 * m + (1 - s.beta1) * g);
  element.p = element.p * (1 - s.lr * s.weight_decay) - step;
  m = s.beta2 * m + (1 - s.beta2) * g;
});

constexpr UpdateStep sgd_step([](auto& element, const auto& g, const auto& s) {
  auto& m = element.state[0];
  auto fresh = s.coupled ? g + s.weight_decay * element.p : g;
  if (s.averages) fresh = (1 - s.momentum) * fresh;
  m = s.momentum * m + fresh;
  if (!s.coupled) element.p = element.p * (1 - s.lr * s.weight_decay);
  element.p = element.p - s.lr * (s.nesterov ? s.momentum * m + fresh : m);
});

constexpr auto formulas = std::to_array<Formula>({
    {.name = "muon"},
    {.name = "adamw", .step = adamw_step},
    {.name = "lion", .step = lion_step},
    {.name = "sgd", .step = sgd_step},
});

}  // namespace

const Formula& formula_of(std::string_view optimizer) {
  const auto* row = std::ranges::find(formulas, optimizer, &Formula::name);
  if (row == formulas.end()) throw std::logic_error("an optimizer has no fp64 formula");
  return *row;
}

}  // namespace muonbench::reference
