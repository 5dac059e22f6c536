#include "reference/spot_checks.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

#include <cblas.h>

#include "reference/random.hpp"

namespace muonbench::reference {
namespace {

using Vector = std::vector<double>;

Vector times(const Matrix& m, const Vector& x, bool transposed = false) {
  Vector y(transposed ? m.cols : m.rows);
  cblas_dgemv(CblasRowMajor, transposed ? CblasTrans : CblasNoTrans, static_cast<int>(m.rows),
              static_cast<int>(m.cols), 1, m.values.data(), static_cast<int>(m.cols), x.data(), 1,
              0, y.data(), 1);
  return y;
}

Vector scaled(Vector x, const Vector& factors) {
  std::ranges::transform(x, factors, x.begin(), std::multiplies());
  return x;
}

/// About the Frobenius norm of the difference of two linear maps, or NaN. Three vectors all miss
/// an error by a factor of 1000 at most once in 10^9.
template <class First, class Second>
double distance(Index length, First first, Second second) {
  constexpr int vectors = 3;
  Random random(length);
  Vector x(length);
  double squares = 0;
  for (int i = 0; i < vectors; ++i) {
    std::ranges::generate(x, [&] { return random.centred(); });
    Vector difference = first(x);
    std::ranges::transform(difference, second(x), difference.begin(), std::minus());
    squares += dot(difference, difference);
  }
  return std::sqrt(squares / vectors);
}

// The roundings of a sum of n terms add up to about sqrt(n) of them. The factor leaves room for the
// constants of a factorisation.
double rounding_of(Index terms, double size) { return 64 * 0x1p-52 * std::sqrt(terms) * size; }

bool is_orthonormal(const Matrix& rows) {
  return distance_from_orthonormal(rows) <= rounding_of(rows.cols, std::sqrt(rows.rows));
}

}  // namespace

double distance_from_orthonormal(const Matrix& rows) {
  return distance(
      rows.rows, [&](const Vector& x) { return times(rows, times(rows, x, true)); },
      std::identity());
}

bool is_product(const Matrix& out, const Matrix& left, const Matrix& right, Transposed which) {
  const auto in_turn = [&](const Vector& x) {
    return times(left, times(right, x, which == Transposed::right), which == Transposed::left);
  };
  const Index depth = which == Transposed::left ? left.rows : left.cols;
  return distance(
             out.cols, [&](const Vector& x) { return times(out, x); }, in_turn) <=
         rounding_of(depth + out.cols, norm(left.values) * norm(right.values));
}

bool are_eigenpairs(const Eigenpairs& pairs, const Matrix& symmetric) {
  const auto in_turn = [&](const Vector& x) {
    return times(pairs.vectors, scaled(times(pairs.vectors, x), pairs.values), true);
  };
  return std::ranges::is_sorted(pairs.values) && is_orthonormal(pairs.vectors) &&
         distance(
             symmetric.cols, [&](const Vector& x) { return times(symmetric, x); }, in_turn) <=
             rounding_of(symmetric.cols, norm(symmetric.values));
}

bool is_decomposition(const Svd& svd, const Matrix& wide) {
  const auto in_turn = [&](const Vector& x) {
    return times(svd.u, scaled(times(svd.vt, x), svd.s));
  };
  return std::ranges::is_sorted(svd.s, std::greater()) && svd.s.back() >= 0 &&
         is_orthonormal(svd.u) && is_orthonormal(svd.vt) &&
         distance(
             wide.cols, [&](const Vector& x) { return times(wide, x); }, in_turn) <=
             rounding_of(wide.cols, norm(wide.values));
}

}  // namespace muonbench::reference
