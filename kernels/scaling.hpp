#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/host_device.hpp"
#include "kernels/view.hpp"
#include "muonbench/spec/newton_schulz.hpp"

namespace muonbench {

/// Finds the factors that normalise G, and leaves them in device memory. Sums and factors are
/// fp64, since the squares of fp32 entries near 1e20 or 1e-25 are not fp32 numbers.
struct Reduction {
  View in;  ///< dense. G for `frobenius`; otherwise (pG)(pG)^T, where p is `prescale`
  Normalisation rule;
  double* scale = nullptr;           ///< one for each matrix; for `aol`, one for each row
  const double* prescale = nullptr;  ///< one for each matrix
  double* gram_scale = nullptr;      ///< `schatten4`: what turns `in` into X X^T
  /// Partial sums of the squares of `in`, where an earlier pass has left them. Then it is not read.
  const double* squares = nullptr;
  Index squares_per_matrix = 0;
  double* total = nullptr;  ///< if given, it gets each matrix's sum of squares

  [[nodiscard]] Index scales_per_matrix() const { return rule.norm == Norm::aol ? in.rows : 1; }

  /// For `frobenius` and `schatten4`, given the sum of the squares of one matrix of `in`.
  MUONBENCH_HOST_DEVICE void finish_matrix(Index matrix, double sum_of_squares) const {
    const bool schatten = rule.norm == Norm::schatten4;
    const double root = std::sqrt(sum_of_squares);
    const double norm = rule.factor * (schatten ? std::sqrt(root) / prescale[matrix] : root);
    const double factor =
        reciprocal(rule.eps_mode == EpsMode::add ? norm + rule.eps : std::fmax(norm, rule.eps));
    scale[matrix] = factor;
    if (total != nullptr) total[matrix] = sum_of_squares;
    if (schatten) gram_scale[matrix] = (factor / prescale[matrix]) * (factor / prescale[matrix]);
  }

  /// For `aol`, given the sum of the magnitudes of one row, counted through the batch.
  MUONBENCH_HOST_DEVICE void finish_row(Index row, double sum_of_magnitudes) const {
    const double p = prescale[row / in.rows];
    scale[row] = reciprocal(std::sqrt(std::fmax(sum_of_magnitudes / (p * p), rule.eps)));
  }

 private:
  // A zero matrix stays zero even when eps is.
  MUONBENCH_HOST_DEVICE static double reciprocal(double x) { return x > 0 ? 1 / x : 0; }
};

enum class ScaleAxis : std::uint8_t { matrix, row, column };

/// out = alpha * scale * in + diagonal * I (if square), cast to the type of `out`. Both views are
/// untransposed. Where `out` is larger it is padded with zeros; where smaller, `in` is cropped.
struct Conversion {
  View out;
  View in;
  const double* scale = nullptr;  ///< in device memory, laid out by the sizes of `out`
  ScaleAxis axis = ScaleAxis::matrix;
  double alpha = 1;
  double diagonal = 0;

  [[nodiscard]] Index scales_per_matrix() const {
    if (axis == ScaleAxis::matrix) return 1;
    return axis == ScaleAxis::row ? out.rows : out.cols;
  }

  [[nodiscard]] MUONBENCH_HOST_DEVICE double factor(Index matrix, Index row, Index col) const {
    if (scale == nullptr) return alpha;
    if (axis == ScaleAxis::row) return alpha * scale[matrix * out.rows + row];
    if (axis == ScaleAxis::column) return alpha * scale[matrix * out.cols + col];
    return alpha * scale[matrix];
  }
};

}  // namespace muonbench
