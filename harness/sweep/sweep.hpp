#pragma once

#include <map>
#include <memory>
#include <variant>

#include "harness/inputs/generators.hpp"
#include "harness/inputs/models/model.hpp"
#include "harness/inputs/tensor_file.hpp"
#include "harness/sweep/axis_values.hpp"
#include "harness/sweep/implementation.hpp"
#include "harness/sweep/job.hpp"
#include "harness/sweep/rank_layout.hpp"
#include "harness/sweep/settings.hpp"
#include "kernels/support/spec_names.hpp"

namespace muonbench {

/// An option's text, as a flag or a suite gave it.
struct OptionValue {
  std::vector<std::string> values;
  std::string place;             ///< for messages: the flag, or the suite's file and line
  std::filesystem::path base{};  ///< where relative paths start
};
using Request = std::map<std::string, OptionValue, std::less<>>;

using InputChoice = std::variant<Distribution, std::shared_ptr<const TensorFile>>;

/// Axes, whose product is a list of cases, and their settings.
struct Sweep {
  std::vector<Job> jobs;  ///< one for each kernel, with all but its axes set
  std::vector<Implementation> implementations;
  std::vector<DeviceChoice> devices;
  std::vector<std::vector<Index>> shapes;
  std::vector<Precision> dtypes;
  std::vector<std::shared_ptr<const CoefficientSet>> coefficient_sets;
  std::vector<int> steps;
  std::vector<std::optional<Variant>> variants;
  std::vector<std::optional<Products>> products;
  std::vector<Norm> norms;
  std::vector<InputChoice> inputs;
  std::vector<Model> models;
  std::vector<Parallel> parallel_modes;
  std::vector<int> partition_dims;
  std::vector<RankLayout> layouts{RankLayout{}};
  /// Its shapes were written for element-wise kernels, so a single size is no square's side.
  bool has_lengths = false;
  int ranks = 1;  ///< that its parallel cases run on
  Settings settings;
  std::vector<std::filesystem::path> files;  ///< that it reads, which no report may replace
  std::vector<std::string> notes;            ///< for the user, about what they asked

  [[nodiscard]] bool is_parallel() const {
    return std::ranges::count(parallel_modes, Parallel::none) < std::ssize(parallel_modes);
  }
};

/// It does not look a recipe up; see recipe.hpp.
Sweep parse_sweep(const Request& request);
std::vector<std::filesystem::path> files_of(std::span<const Sweep> sweeps);
/// The items of an axis, which may be comma lists.
std::vector<std::string> items_of(const OptionValue& given);

/// These refuse a value outside [lowest, highest].
double number_between(std::string_view text, double lowest, double highest);
std::int64_t integer_between(std::string_view text, std::int64_t lowest, std::int64_t highest);

}  // namespace muonbench
