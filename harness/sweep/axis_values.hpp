#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "harness/inputs/coefficients/sets.hpp"
#include "harness/support/data_files.hpp"
#include "muonbench/spec/shape.hpp"
#include "reference/product_arithmetic.hpp"

// The syntax of the axes' values.

namespace muonbench {

/// Splits at commas outside brackets.
std::vector<std::string> split_list(std::string_view text);

/// One to three positive sizes, joined by x, X, * or a multiplication sign.
std::vector<Index> parse_shape(std::string_view text);
/// `5`, or `3:8` with both ends included.
std::vector<int> parse_steps(std::string_view text);
/// The steps before which the Gram variant restarts: `auto`, `none`, or such as `3+5`.
using Restarts = std::optional<std::vector<int>>;
Restarts parse_restarts(std::string_view text);
std::string restarts_text(const Restarts& restarts);
/// A built-in set's name, a file, or pasted rows. A relative path starts at `base`.
CoefficientSet parse_coefficient_set(std::string_view text, const std::filesystem::path& base);

struct DeviceChoice {
  std::string kind = "auto";  ///< or "cpu", "cuda", "cuda-sim", "torch:NAME" or "jax:NAME"
  int ordinal = 0;
  /// Of a device of PyTorch or JAX, once it has been opened.
  std::shared_ptr<const reference::DeviceArithmetic> arithmetic{};

  static DeviceChoice parse(std::string_view text);
  [[nodiscard]] std::string name() const;
  /// "torch" or "jax", for a device that only that array library reaches. Else it is empty.
  [[nodiscard]] std::string library() const;
  [[nodiscard]] bool is_python() const { return !library().empty(); }
  /// As an array library calls it: "cpu", "cuda:0" or "xpu:1".
  [[nodiscard]] std::string name_in_library() const;
  [[nodiscard]] bool is_cpu() const { return kind == "cpu" || kind.ends_with(":cpu"); }
  /// Whether it has arrays of that type, as far as is known.
  [[nodiscard]] bool has(Precision dtype) const {
    return !arithmetic || arithmetic->contains(dtype);
  }
};

}  // namespace muonbench
