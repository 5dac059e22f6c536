#pragma once

#include <limits>
#include <optional>
#include <span>

#include "reference/matrix.hpp"
#include "reference/prediction.hpp"

// Every matrix here is in its wide orientation, with no more rows than columns.

namespace muonbench::reference {

/// The value of a measure that does not apply.
inline constexpr double no_value = std::numeric_limits<double>::quiet_NaN();

struct Accuracy {
  double orthogonality_error = no_value;
  double polar_error = no_value;
  double method_error = no_value;
  double arithmetic_error = no_value;
  double error_ratio = no_value;
  double alignment = no_value;
  double sigma_min = no_value;
  double sigma_max = no_value;
};

/// What Newton-Schulz gives in exact arithmetic: E = U f(s) V^T.
struct ExactResult {
  const Svd* basis = nullptr;
  std::vector<double> normalised;  ///< s
  std::vector<double> values;      ///< f(s)
  bool eps_won = false;
  Program program;
  Prediction prediction;
};

/// A result O seen in a singular basis, from which its distance to any U diag(d) V^T follows.
struct Projection {
  std::vector<double> along;  ///< u_i^T O v_i
  double across = 0;          ///< the norm of the rest

  Projection(const Svd& basis, const Matrix& result);
  [[nodiscard]] double distance_to(std::span<const double> values) const;
};

/// One input matrix and its decomposition, which serves every case on that input.
class MatrixTruth {
 public:
  /// `entries` must outlive this. `source` is the type that they were stored in.
  MatrixTruth(std::span<const float> entries, Index rows, Index cols, Storage source);

  /// The wide orientation of a matrix of the input's shape.
  [[nodiscard]] Matrix wide(std::span<const float> entries) const;
  [[nodiscard]] const Svd& svd() const { return svd_; }
  [[nodiscard]] Index rank() const { return rank_; }

  /// Its basis lasts until the next call with another `aol` rule.
  ExactResult exact(const NewtonSchulzSpec& spec, bool predict = true);
  [[nodiscard]] Accuracy measure(const ExactResult& exact, const Matrix& result) const;
  /// That measure alone, in one pass over a `result` in the input's orientation. The polar factor
  /// is kept in fp32, which blurs it by 3e-8.
  double polar_error(std::span<const float> result);

  [[nodiscard]] std::span<const float> entries() const { return entries_; }

 private:
  struct RowScaled {
    Normalisation rule;
    bool transpose = false;
    bool eps_won = false;
    Svd svd;
  };
  const RowScaled& row_scaled(const NewtonSchulzSpec& spec);

  std::span<const float> entries_;
  Index rows_;
  Index cols_;
  Svd svd_;
  Index rank_ = 0;
  std::optional<double> commonest_share_;
  std::optional<RowScaled> row_scaled_;
  std::vector<float> polar_factor_;  ///< made when first needed
};

}  // namespace muonbench::reference
