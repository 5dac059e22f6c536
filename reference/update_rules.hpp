#pragma once

#include <array>

#include "muonbench/spec/hyperparameters.hpp"
#include "reference/bounded.hpp"

// A distance from the fp64 result cannot judge an element-wise optimizer: a kernel that does
// nothing is very near it, and a right bf16 one can round its whole update away. So each rule is
// evaluated on intervals.

namespace muonbench::reference {

struct Element {
  Bounded p;
  std::array<Bounded, 2> state;
};

/// The settings of step t, counting from 1.
struct StepSettings {
  StepSettings(const Hyperparameters& h, int t);

  Bounded lr, beta1, beta2, eps, weight_decay, momentum;
  Bounded bias1, bias2;  ///< 1 - beta^t
  bool nesterov, averages, coupled;
};

using UpdateStep = void (*)(Element& element, const Bounded& g, const StepSettings& s);

}  // namespace muonbench::reference
