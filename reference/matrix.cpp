#include "reference/matrix.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>

#include <cblas.h>
#define LAPACK_COMPLEX_CPP
#define HAVE_LAPACK_CONFIG_H
#include <lapacke.h>

#include "reference/accelerator.hpp"
#include "reference/gram_svd.hpp"
#include "reference/transpose.hpp"

// LAPACK is column-major, so it is handed each matrix as that matrix's transpose: its row-major
// wrappers would make copies.

namespace muonbench::reference {
namespace {

int size(Index count) { return static_cast<int>(count); }

void check_lapack(lapack_int info, const char* routine) {
  if (info == LAPACK_WORK_MEMORY_ERROR) throw std::bad_alloc();
  if (info != 0) {
    throw std::runtime_error(std::string(routine) + " failed with code " + std::to_string(info));
  }
}

/// What the accelerator makes of the work, if there is one and it takes it.
template <class Method, class... Arguments>
auto accelerated(Method method, const Arguments&... arguments) {
  Accelerator* accelerator = Accelerator::current();
  return accelerator == nullptr ? std::nullopt : (accelerator->*method)(arguments...);
}

void mirror_lower(Matrix& square) {
  constexpr Index strip = 8;  // a cache line
#pragma omp parallel for schedule(dynamic) if (square.rows > 256)
  for (Index left = 0; left < square.rows; left += strip) {
    for (Index row = left; row < square.rows; ++row) {
      for (Index col = left; col < std::min(row, left + strip); ++col)
        square(col, row) = square(row, col);
    }
  }
}

}  // namespace

Matrix Matrix::from(std::span<const float> values, Index rows, Index cols, bool transpose) {
  Matrix m(transpose ? cols : rows, transpose ? rows : cols);
  if (transpose) {
    transpose_into(m.values.data(), values.data(), rows, cols);
  } else {
    std::ranges::copy(values, m.values.begin());
  }
  return m;
}

Matrix Matrix::transposed() const {
  Matrix t(cols, rows);
  transpose_into(t.values.data(), values.data(), rows, cols);
  return t;
}

Matrix multiply(const Matrix& left, const Matrix& right, Transposed which) {
  if (auto out = accelerated(&Accelerator::multiply, left, right, which)) return std::move(*out);
  const bool flip_left = which == Transposed::left;
  const bool flip_right = which == Transposed::right;
  Matrix out(flip_left ? left.cols : left.rows, flip_right ? right.rows : right.cols);
  cblas_dgemm(CblasRowMajor, flip_left ? CblasTrans : CblasNoTrans,
              flip_right ? CblasTrans : CblasNoTrans, size(out.rows), size(out.cols),
              size(flip_left ? left.rows : left.cols), 1, left.values.data(), size(left.cols),
              right.values.data(), size(right.cols), 0, out.values.data(), size(out.cols));
  return out;
}

Matrix gram(const Matrix& m) {
  std::optional<Matrix> out = accelerated(&Accelerator::multiply, m, m, Transposed::right);
  if (!out) {
    cblas_dsyrk(CblasRowMajor, CblasLower, CblasNoTrans, size(m.rows), size(m.cols), 1,
                m.values.data(), size(m.cols), 0, out.emplace(m.rows, m.rows).values.data(),
                size(m.rows));
  }
  mirror_lower(*out);
  return std::move(*out);
}

double dot(std::span<const double> a, std::span<const double> b) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (std::size_t i = 0; i < a.size(); ++i) sum += a[i] * b[i];
  return sum;
}

double norm(std::span<const double> values) { return std::sqrt(dot(values, values)); }

std::vector<double> symmetric_eigenvalues(Matrix symmetric) {
  // Values from an accelerator can be checked only with their vectors.
  if (auto pairs = accelerated(&Accelerator::eigenpairs, symmetric))
    return std::move(pairs->values);
  const int n = size(symmetric.rows);
  std::vector<double> values(n);
  check_lapack(
      LAPACKE_dsyev(LAPACK_COL_MAJOR, 'N', 'L', n, symmetric.values.data(), n, values.data()),
      "dsyev");
  return values;
}

Eigenpairs eigenpairs(Matrix symmetric) {
  if (auto pairs = accelerated(&Accelerator::eigenpairs, symmetric)) return std::move(*pairs);
  const int n = size(symmetric.rows);
  std::vector<double> values(n);
  check_lapack(
      LAPACKE_dsyevd(LAPACK_COL_MAJOR, 'V', 'L', n, symmetric.values.data(), n, values.data()),
      "dsyevd");
  return {std::move(values), std::move(symmetric)};
}

bool is_positive_definite(Matrix symmetric) {
  const int n = size(symmetric.rows);
  return LAPACKE_dpotrf(LAPACK_COL_MAJOR, 'L', n, symmetric.values.data(), n) == 0;
}

Matrix orthonormal_rows(Matrix wide) {
  const int k = size(wide.rows);
  const int n = size(wide.cols);
  std::vector<double> reflectors(k);
  check_lapack(LAPACKE_dgeqrf(LAPACK_COL_MAJOR, n, k, wide.values.data(), n, reflectors.data()),
               "dgeqrf");
  std::vector<double> signs(k);  // those of R's diagonal, which make the basis unique
  for (int i = 0; i < k; ++i) signs[i] = std::copysign(1.0, wide(i, i));
  check_lapack(LAPACKE_dorgqr(LAPACK_COL_MAJOR, n, k, k, wide.values.data(), n, reflectors.data()),
               "dorgqr");
  for (int i = 0; i < k; ++i) cblas_dscal(n, signs[i], wide.row(i).data(), 1);
  return wide;
}

Svd decompose(Matrix m) {
  constexpr Index least_side_that_gains = 32;
  if (m.rows >= least_side_that_gains && m.rows <= m.cols) {
    if (std::optional<Svd> svd = decompose_through_gram(m)) return std::move(*svd);
  }
  return decompose_directly(std::move(m));
}

Svd decompose_directly(Matrix m) {
  if (m.rows <= m.cols) {
    if (auto svd = accelerated(&Accelerator::decompose, m)) return std::move(*svd);
  }
  const Index k = std::min(m.rows, m.cols);
  Svd svd{Matrix(m.rows, k), std::vector<double>(k), Matrix(k, m.cols)};
  // M^T = V S U^T, so LAPACK's U is our Vt and its Vt is our U.
  check_lapack(LAPACKE_dgesdd(LAPACK_COL_MAJOR, 'S', size(m.cols), size(m.rows), m.values.data(),
                              size(m.cols), svd.s.data(), svd.vt.values.data(), size(m.cols),
                              svd.u.values.data(), size(k)),
               "dgesdd");
  return svd;
}

Matrix Svd::with_values(std::span<const double> values) const {
  Matrix scaled = u;
  for (Index row = 0; row < u.rows; ++row) {
    for (Index i = 0; i < u.cols; ++i) scaled(row, i) *= values[i];
  }
  return multiply(scaled, vt);
}

}  // namespace muonbench::reference
