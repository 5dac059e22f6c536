#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "muonbench/spec/precision.hpp"
#include "muonbench/spec/schedule.hpp"
#include "muonbench/spec/shape.hpp"

namespace muonbench {

/// A value with the word that flags and reports use for it.
template <class Value>
struct Described {
  std::string_view name;
  Value value;
  std::string_view summary{};
};

enum class Variant : std::uint8_t { standard, symmetric, gram };
inline constexpr auto all_variants = std::to_array<Described<Variant>>({
    {"standard", Variant::standard, "three full products a step"},
    {"symmetric", Variant::symmetric, "one triangle of each symmetric product, mirrored"},
    {"gram", Variant::gram,
     "iterates on the small Gram matrix: the fastest when wide, and less accurate"},
});

enum class Norm : std::uint8_t { frobenius, schatten4, aol, none };
inline constexpr auto all_norms = std::to_array<Described<Norm>>({
    {"frobenius", Norm::frobenius, "G / |G|_F"},
    {"schatten4", Norm::schatten4, "G / sqrt(|GG^T|_F), whose product the first step reuses"},
    {"aol", Norm::aol, "row i of G / sqrt(sum_j |GG^T|_ij)"},
    {"none", Norm::none, "G as it is"},
});

/// Whether the input is divided by max(factor * norm, eps) or by factor * norm + eps.
enum class EpsMode : std::uint8_t { clamp, add };

struct Normalisation {
  Norm norm = Norm::frobenius;
  double factor = 1;
  double eps = 1e-7;
  EpsMode eps_mode = EpsMode::clamp;

  friend constexpr bool operator==(const Normalisation&, const Normalisation&) = default;
};

/// Everything that decides what Newton-Schulz computes.
struct NewtonSchulzSpec {
  Shape shape;
  Precision precision = Precision::fp32;
  Schedule schedule;
  Variant variant = Variant::symmetric;
  Normalisation normalisation;
  bool transpose = false;  ///< iterate on the transpose, which is cheaper for a tall input
  /// The steps, from 2 on, before which `gram` forms X again. Without, they are 3, 5, 7 and so on,
  /// but never the last.
  std::optional<std::vector<int>> restarts{};

  /// X, the matrix that is iterated on, is side() x length().
  [[nodiscard]] Index side() const { return transpose ? shape.cols : shape.rows; }
  [[nodiscard]] Index length() const { return transpose ? shape.rows : shape.cols; }
};

/// Gram pays from an aspect of 2, and loses too much accuracy in bf16 and tf32.
constexpr Variant automatic_variant(Index side, Index length, Precision precision) {
  const bool accurate = precision == Precision::fp32 || precision == Precision::fp16;
  return accurate && length / 2 >= side ? Variant::gram : Variant::symmetric;
}

}  // namespace muonbench
