#pragma once

#include <algorithm>
#include <string_view>
#include <variant>
#include <vector>

#include "kernels/element_dispatch.hpp"
#include "kernels/optimizers/accumulate.hpp"
#include "kernels/optimizers/adamw.hpp"
#include "kernels/optimizers/lion.hpp"
#include "kernels/optimizers/sgd.hpp"
#include "muonbench/spec/optimizer_settings.hpp"

// Every optimizer, described once. reference/optimizers.cpp has its fp64 formula under the same
// name, apart from this so that the judge shares no arithmetic with what it judges.

namespace muonbench {

/// The rules that the back ends compile. The device makes one from the clock that it holds.
using UpdateRule = std::variant<Tag<Accumulate>, Tag<AdamW>, Tag<Descent>, Tag<Lion>, Tag<Sgd>>;

struct Orthogonalise;
/// A pass of a matrix optimizer. An UpdateRule is the last: it decays and updates the parameters.
using Stage = std::variant<Tag<Momentum>, Tag<Orthogonalise>, UpdateRule>;

enum class Family : std::uint8_t { elementwise, matrix };

/// What an array of state has one value for.
enum class Extent : std::uint8_t { element, row, column, matrix };

struct StateArray {
  std::string_view name;
  Extent extent = Extent::element;

  /// Only full-size arrays are large enough to be worth keeping in 16 bits.
  [[nodiscard]] Storage type(Storage wanted) const {
    return extent == Extent::element ? wanted : Storage::fp32;
  }
  [[nodiscard]] Shape shape(const Shape& parameter) const {
    const bool has_rows = extent == Extent::element || extent == Extent::row;
    const bool has_cols = extent == Extent::element || extent == Extent::column;
    return {parameter.batch, has_rows ? parameter.rows : 1, has_cols ? parameter.cols : 1};
  }
};

struct OptimizerDescriptor {
  std::string_view name;
  std::string_view summary;
  Family family = Family::elementwise;
  std::vector<StateArray> state{};
  std::vector<Stage> stages{};  ///< an element-wise optimizer has one, its rule
  Hyperparameters defaults{};
  /// The flags that it reads, besides the rate and the weight decay.
  std::vector<std::string_view> flags{};
  bool one_beta_is_both = false;

  [[nodiscard]] bool reads(std::string_view flag) const {
    return std::ranges::count(flags, flag) > 0;
  }
  [[nodiscard]] const UpdateRule& rule() const { return std::get<UpdateRule>(stages.back()); }
};

/// A row's position is its Method, so new rows go at the end.
inline const std::vector<OptimizerDescriptor>& optimizers() {
  static const std::vector<OptimizerDescriptor> table{
      {.name = "muon",
       .summary = "steps a matrix along its orthogonalised momentum",
       .family = Family::matrix,
       .state = {{"first_moment"}},
       .stages = {Tag<Momentum>{}, Tag<Orthogonalise>{}, Tag<Descent>{}},
       .defaults = usual_hyperparameters(Method::muon),
       .flags = {"momentum"}},
      {.name = "adamw",
       .summary = "Adam with decoupled weight decay",
       .state = {{"first_moment"}, {"second_moment"}},
       .stages = {Tag<AdamW>{}},
       .defaults = usual_hyperparameters(Method::adamw),
       .flags = {"betas", "adam-eps"}},
      {.name = "lion",
       .summary = "steps along the sign of a momentum",
       .state = {{"first_moment"}},
       .stages = {Tag<Lion>{}},
       .defaults = usual_hyperparameters(Method::lion),
       .flags = {"betas"},
       .one_beta_is_both = true},
      {.name = "sgd",
       .summary = "gradient descent with momentum",
       .state = {{"first_moment"}},
       .stages = {Tag<Sgd>{}},
       .defaults = usual_hyperparameters(Method::sgd),
       .flags = {"momentum"}},
  };
  return table;
}

inline const OptimizerDescriptor& descriptor_of(Method method) {
  return optimizers().at(static_cast<std::size_t>(method));
}
inline Method method_of(const OptimizerDescriptor& row) {
  return static_cast<Method>(&row - optimizers().data());
}

}  // namespace muonbench
