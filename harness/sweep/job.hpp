#pragma once

#include <memory>
#include <optional>

#include "harness/inputs/coefficients/sets.hpp"
#include "kernels/optimizers/optimizers.hpp"

namespace muonbench {

inline constexpr std::string_view newton_schulz_name = "newton_schulz";
inline constexpr std::string_view unknown_name = "unknown";

struct NewtonSchulzJob {
  std::shared_ptr<const CoefficientSet> coeffs{};
  int steps = 0;
  std::optional<Variant> variant{};    ///< empty is `auto`
  std::optional<Products> products{};  ///< likewise
  std::optional<bool> transpose{};     ///< likewise
  std::optional<Extend> extend{};      ///< empty is the set's own rule
  Normalisation normalisation{};
  std::optional<std::vector<int>> restarts{};  ///< empty is `auto`
  bool gram_on_squares = true;

  [[nodiscard]] Extend extend_rule() const { return extend.value_or(coeffs->extend); }
};

struct OptimizerChoice {
  const OptimizerDescriptor* optimizer = nullptr;  ///< null for Newton-Schulz alone
  Hyperparameters hyperparameters = optimizer != nullptr ? optimizer->defaults : Hyperparameters{};

  [[nodiscard]] bool reads(std::string_view flag) const {
    return optimizer != nullptr && optimizer->reads(flag);
  }
};

/// What a case computes: Newton-Schulz, an element-wise optimizer, or a matrix optimizer, which has
/// both. Each kind reads only the members that apply to it.
struct Job : OptimizerChoice {
  NewtonSchulzJob newton_schulz{};

  Storage state_type = Storage::fp32;
  GradientRule gradients{};
  int warmup_steps = 0;
  std::optional<int> total_steps{};  ///< empty is the last step
  std::optional<double> cosine_to{};

  // Of a matrix optimizer alone.
  ScaleRule scale = ScaleRule::shape_scaling;
  OptimizerChoice fallback{&descriptor_of(Method::adamw)};
  Storage parameter_type = Storage::fp32;  ///< and the gradients'

  /// Its name in --kernel.
  [[nodiscard]] std::string_view name() const {
    return is_optimizer() ? optimizer->name : newton_schulz_name;
  }
  [[nodiscard]] bool has_formula() const { return name() != unknown_name; }
  /// Whether it steps parameters along a trajectory of gradients.
  [[nodiscard]] bool is_optimizer() const { return optimizer != nullptr; }
  [[nodiscard]] bool is_matrix_optimizer() const {
    return is_optimizer() && optimizer->family == Family::matrix;
  }
  [[nodiscard]] bool orthogonalises() const { return !is_optimizer() || is_matrix_optimizer(); }

  /// The optimizer that --betas and --adam-eps are for: this one, or a matrix optimizer's fallback.
  [[nodiscard]] OptimizerChoice& elementwise() { return is_matrix_optimizer() ? fallback : *this; }
  [[nodiscard]] const OptimizerChoice& elementwise() const {
    return is_matrix_optimizer() ? fallback : *this;
  }
};

/// A kernel's job at its defaults, by its name in --kernel.
Job job_named(std::string_view kernel);
/// Whatever an optimizer class computes at its own settings. No flag names it.
Job unknown_job();

}  // namespace muonbench
