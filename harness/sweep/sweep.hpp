#pragma once

#include <map>
#include <memory>
#include <variant>

#include "harness/inputs/generators.hpp"
#include "harness/inputs/model.hpp"
#include "harness/inputs/tensor_file.hpp"
#include "harness/sweep/axis_values.hpp"
#include "harness/sweep/implementation.hpp"
#include "harness/sweep/kernel_table.hpp"
#include "harness/sweep/settings.hpp"

namespace muonbench {

/// An option's text, as a flag or a suite gave it.
struct Given {
  std::vector<std::string> values;
  std::string place;             ///< for messages: the flag, or the suite's file and line
  std::filesystem::path base{};  ///< where relative paths start
};
using Request = std::map<std::string, Given, std::less<>>;

using InputChoice = std::variant<Distribution, std::shared_ptr<const TensorFile>>;

/// Axes, whose product is a list of cases, and their settings.
struct Sweep {
  std::vector<const Kernel*> kernels;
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
  int ranks = 1;  ///< that its parallel cases run on
  Settings settings;
  std::vector<std::filesystem::path> files;  ///< that it reads, which no report may replace
  std::vector<std::string> notes;            ///< for the user, about what they asked

  [[nodiscard]] bool is_parallel() const {
    return std::ranges::count(parallel_modes, Parallel::none) < std::ssize(parallel_modes);
  }
};

/// One flag of `run`, which is also a key of a suite.
struct SweepOption {
  std::string_view name;
  std::string_view value_name;  ///< empty for a switch, which has --NAME and --no-NAME
  std::string_view help;
  std::string_view axis_default;  ///< only an axis has one
  void (*apply)(Sweep& sweep, std::string_view value, const std::filesystem::path& base);

  [[nodiscard]] bool is_axis() const { return !axis_default.empty(); }
};

std::span<const SweepOption> sweep_options();
/// It does not look a recipe up; see recipe.hpp.
Sweep parse_sweep(const Request& request);
/// The items of an axis, which may be comma lists.
std::vector<std::string> items_of(const Given& given);

/// These refuse a value outside [lowest, highest].
double number_between(std::string_view text, double lowest, double highest);
std::int64_t integer_between(std::string_view text, std::int64_t lowest, std::int64_t highest);

}  // namespace muonbench
