#pragma once

#include <span>
#include <vector>

#include "muonbench/spec/shape.hpp"

namespace muonbench::reference {

/// A row-major fp64 matrix.
struct Matrix {
  Index rows = 0;
  Index cols = 0;
  std::vector<double> values;

  Matrix() = default;
  Matrix(Index row_count, Index col_count)
      : rows(row_count), cols(col_count), values(row_count * col_count) {}

  /// From row-major fp32 values, which are then transposed if `transpose` says so.
  static Matrix from(std::span<const float> values, Index rows, Index cols, bool transpose = false);

  double& operator()(Index row, Index col) { return values[row * cols + col]; }
  double operator()(Index row, Index col) const { return values[row * cols + col]; }
  [[nodiscard]] std::span<double> row(Index i) { return std::span(values).subspan(i * cols, cols); }
  [[nodiscard]] std::span<const double> row(Index i) const {
    return std::span(values).subspan(i * cols, cols);
  }
  [[nodiscard]] Matrix transposed() const;
};

enum class Transposed : unsigned char { neither, left, right };

Matrix multiply(const Matrix& left, const Matrix& right, Transposed which = Transposed::neither);
/// M M^T.
Matrix gram(const Matrix& m);
double dot(std::span<const double> a, std::span<const double> b);
/// The Euclidean or Frobenius norm.
double norm(std::span<const double> values);

/// In ascending order.
std::vector<double> symmetric_eigenvalues(Matrix symmetric);

struct Eigenpairs {
  std::vector<double> values;  ///< ascending
  Matrix vectors;              ///< one in each row
};
Eigenpairs eigenpairs(Matrix symmetric);
bool is_positive_definite(Matrix symmetric);

/// An orthonormal basis of the rows of a wide matrix; a Gaussian one gives a uniform choice.
Matrix orthonormal_rows(Matrix wide);

/// The thin decomposition M = U diag(s) Vt, with s descending.
struct Svd {
  Matrix u;
  std::vector<double> s;
  Matrix vt;

  /// U diag(values) Vt.
  [[nodiscard]] Matrix with_values(std::span<const double> values) const;
};

/// By the fastest way that is accurate for this matrix.
Svd decompose(Matrix m);
/// By bidiagonalisation, which is accurate for any.
Svd decompose_directly(Matrix m);

}  // namespace muonbench::reference
