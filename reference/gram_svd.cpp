#include "reference/gram_svd.hpp"

#include <algorithm>

#include "reference/spot_checks.hpp"

// M M^T = U S^2 U^T, and then Vt = S^-1 U^T M. Squaring M squares its condition number k, so the
// weakest singular vectors are off by about 1e-16 k^2. Rounding M to fp32, which every kernel does,
// moves them by 6e-8 k. Up to the limit below, ours is under a thousandth of that.

namespace muonbench::reference {
namespace {

constexpr double most_condition = 3e5;
constexpr double least_eigenvalue_share = 1 / (most_condition * most_condition);
constexpr double most_vector_error = 1e-4;  // ten times 1e-16 k^2 at that limit

// A Cholesky factorisation finds most such matrices at a twentieth of the eigenpairs' cost. No
// diagonal entry is above the largest eigenvalue.
bool is_surely_ill_conditioned(Matrix square) {
  double largest = 0;
  for (Index i = 0; i < square.rows; ++i) largest = std::max(largest, square(i, i));
  for (Index i = 0; i < square.rows; ++i) square(i, i) -= least_eigenvalue_share * largest;
  return !is_positive_definite(std::move(square));
}

}  // namespace

std::optional<Svd> decompose_through_gram(const Matrix& wide) {
  Matrix square = gram(wide);
  if (is_surely_ill_conditioned(square)) return std::nullopt;
  Eigenpairs pairs = eigenpairs(std::move(square));
  if (!(pairs.values.front() > least_eigenvalue_share * pairs.values.back())) return std::nullopt;

  const Index side = wide.rows;
  Matrix& ut = pairs.vectors;
  for (Index i = 0; i < side / 2; ++i) std::ranges::swap_ranges(ut.row(i), ut.row(side - 1 - i));
  Svd svd{ut.transposed(), std::vector<double>(side), multiply(ut, wide)};
  // A row's length gives a small singular value more accurately than the eigenvalue's root does.
#pragma omp parallel for if (wide.values.size() > 1 << 16)
  for (Index i = 0; i < side; ++i) {
    const double length = svd.s[i] = norm(svd.vt.row(i));
    for (double& entry : svd.vt.row(i)) entry *= 1 / length;
  }
  // Equal values may have come out a rounding out of order.
  for (Index i = 1; i < side; ++i) svd.s[i] = std::min(svd.s[i], svd.s[i - 1]);
  if (!(distance_from_orthonormal(svd.vt) <= most_vector_error)) return std::nullopt;
  return svd;
}

}  // namespace muonbench::reference
