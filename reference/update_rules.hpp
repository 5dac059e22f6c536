#pragma once

#include <array>

#include "muonbench/spec/hyperparameters.hpp"
#include "reference/bounded.hpp"
#include "reference/rounded.hpp"
#include "reference/step_rules.hpp"

// A distance from the fp64 result cannot judge an element-wise optimizer: a kernel that does
// nothing is very near it, and a right bf16 one can round its whole update away. So each rule is
// evaluated on intervals, and as kernels of several styles would round it.

namespace muonbench::reference {

template <class Number>
struct ElementOf {
  Number p;
  std::array<Number, 2> state;
};

/// The settings of step t, counting from 1.
template <class Number>
struct SettingsOf {
  SettingsOf(const Hyperparameters& h, int t)
      : lr(Number::setting(h.lr * lr_share(h.schedule, t))),
        beta1(Number::setting(h.beta1)),
        beta2(Number::setting(h.beta2)),
        eps(Number::setting(h.eps)),
        weight_decay(Number::setting(h.weight_decay)),
        momentum(Number::setting(h.momentum)),
        bias1(1 - pow(beta1, t)),
        bias2(1 - pow(beta2, t)),
        nesterov(h.nesterov),
        averages(h.momentum_form == MomentumForm::average),
        decay(h.decay) {}

  Number lr, beta1, beta2, eps, weight_decay, momentum;
  Number bias1, bias2;  ///< 1 - beta^t
  bool nesterov, averages;
  Decay decay;
};

using Element = ElementOf<Bounded>;
using StepSettings = SettingsOf<Bounded>;

/// One formula, compiled for both kinds of number.
class UpdateStep {
 public:
  constexpr UpdateStep() = default;
  template <class Formula>
  constexpr explicit UpdateStep(Formula formula) : on_intervals_(formula), rounded_(formula) {}

  explicit operator bool() const { return on_intervals_ != nullptr; }
  void operator()(Element& e, const Bounded& g, const StepSettings& s) const {
    on_intervals_(e, g, s);
  }
  void operator()(ElementOf<Rounded>& e, const Rounded& g, const SettingsOf<Rounded>& s) const {
    rounded_(e, g, s);
  }

 private:
  template <class Number>
  using Function = void (*)(ElementOf<Number>&, const Number& g, const SettingsOf<Number>&);
  Function<Bounded> on_intervals_ = nullptr;
  Function<Rounded> rounded_ = nullptr;
};

}  // namespace muonbench::reference
