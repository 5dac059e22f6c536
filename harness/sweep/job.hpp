#pragma once

#include <memory>
#include <optional>
#include <variant>

#include "harness/inputs/coefficients/sets.hpp"
#include "kernels/optimizers/optimizers.hpp"

// What a case computes. Options are resolved into a job once, over its optimizer's defaults.

namespace muonbench {

struct NewtonSchulzJob {
  std::shared_ptr<const CoefficientSet> coeffs{};
  int steps = 0;
  std::optional<Variant> variant{};    ///< empty is `auto`
  std::optional<Products> products{};  ///< likewise
  std::optional<bool> transpose{};     ///< likewise
  std::optional<Extend> extend{};      ///< empty is the set's own rule
  Normalisation normalisation{};
  std::optional<std::vector<int>> restarts{};  ///< empty is `auto`

  [[nodiscard]] Extend extend_rule() const { return extend.value_or(coeffs->extend); }
};

struct OptimizerChoice {
  const OptimizerDescriptor* optimizer;
  Hyperparameters hyperparameters = optimizer->defaults;
};

/// What both kinds of optimizer have.
struct OptimizerJob : OptimizerChoice {
  Storage state_type = Storage::fp32;
  GradientRule gradients{};
  int warmup_steps = 0;
  std::optional<int> total_steps{};  ///< empty is the last step
  std::optional<double> cosine_to{};
};

struct ElementwiseJob : OptimizerJob {};

struct MatrixJob : OptimizerJob {
  NewtonSchulzJob newton_schulz{};
  ScaleRule scale = ScaleRule::shape_scaling;
  OptimizerChoice fallback{&descriptor_of(Method::adamw)};
  Storage parameter_type = Storage::fp32;  ///< and the gradients'
};

using Job = std::variant<NewtonSchulzJob, ElementwiseJob, MatrixJob>;

inline constexpr std::string_view newton_schulz_name = "newton_schulz";

/// A kernel's job at its defaults, by its name in --kernel.
Job job_named(std::string_view kernel);
std::string_view kernel_name(const Job& job);
Job job_for(const OptimizerDescriptor& optimizer);

/// The part of a job that has this type, or null. Its OptimizerChoice is the element-wise one: a
/// matrix optimizer's fallback.
template <class Part, class AnyJob>
auto* part_of(AnyJob& job) {
  using Found = std::conditional_t<std::is_const_v<AnyJob>, const Part, Part>;
  return std::visit(
      []<class Kind>(Kind& kind) -> Found* {
        constexpr bool is_matrix = std::is_base_of_v<MatrixJob, Kind>;
        if constexpr (is_matrix && std::is_same_v<Part, NewtonSchulzJob>)
          return &kind.newton_schulz;
        if constexpr (is_matrix && std::is_same_v<Part, OptimizerChoice>) return &kind.fallback;
        if constexpr (std::is_base_of_v<Part, Kind>) return &kind;
        return nullptr;
      },
      job);
}

/// The same, of a job that is known to have it.
template <class Part, class AnyJob>
auto& part(AnyJob& job) {
  auto* found = part_of<Part>(job);
  if (found == nullptr) throw std::bad_variant_access();
  return *found;
}

template <class Part>
bool has(const Job& job) {
  return part_of<Part>(job) != nullptr;
}

}  // namespace muonbench
