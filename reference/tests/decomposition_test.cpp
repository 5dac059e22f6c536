#include <cmath>

#include <boost/test/unit_test.hpp>

#include "reference/gram_svd.hpp"
#include "reference/random.hpp"
#include "reference/spot_checks.hpp"

namespace muonbench::reference {
namespace {

Matrix gaussian(Index rows, Index cols, std::uint64_t seed) {
  Random random(seed);
  Matrix m(rows, cols);
  for (double& entry : m.values) entry = random.gaussian();
  return m;
}

/// With singular values from 1 down to 1 / condition, evenly spaced in their logarithms.
Svd conditioned(Index rows, Index cols, double condition) {
  Svd svd{orthonormal_rows(gaussian(rows, rows, 1)), {}, orthonormal_rows(gaussian(rows, cols, 2))};
  for (Index i = 0; i < rows; ++i)
    svd.s.push_back(std::pow(condition, -static_cast<double>(i) / static_cast<double>(rows - 1)));
  return svd;
}

double distance(Matrix a, const Matrix& b) {
  for (std::size_t i = 0; i < a.values.size(); ++i) a.values[i] -= b.values[i];
  return norm(a.values);
}

BOOST_AUTO_TEST_SUITE(decompositions)

BOOST_AUTO_TEST_CASE(the_gram_route_is_a_thousand_times_finer_than_fp32_or_is_not_taken) {
  const std::vector<double> ones(60, 1);
  for (const double condition : {1.0, 1e2, 1e4, 2.9e5, 3.1e5, 1e8, 1e20}) {
    const Svd known = conditioned(60, 90, condition);
    const std::optional<Svd> found = decompose_through_gram(known.with_values(known.s));
    BOOST_TEST(found.has_value() == (condition < 3e5), condition);
    if (!found) continue;
    const double allowed = 1e-3 * 0x1p-24 * condition;
    BOOST_TEST(distance(found->with_values(ones), known.with_values(ones)) < allowed);
    for (std::size_t i = 0; i < known.s.size(); ++i)
      BOOST_TEST(std::fabs(found->s[i] / known.s[i] - 1) < allowed);
  }
  BOOST_TEST(!decompose_through_gram(Matrix(40, 50)));
}

BOOST_AUTO_TEST_CASE(spot_checks_pass_rounding_and_see_one_wrong_entry) {
  const auto spoilt = [](Matrix m, double by) {
    m.values.back() += by;
    return m;
  };
  for (const auto& [rows, cols] : {std::pair{1, 1}, {2, 700}, {200, 200}}) {
    const Matrix m = gaussian(rows, cols, 3);
    const Matrix square = gram(m);
    const Eigenpairs pairs = eigenpairs(square);
    const Svd svd = decompose_directly(m);
    BOOST_TEST(is_product(square, m, m, Transposed::right));
    BOOST_TEST(are_eigenpairs(pairs, square));
    BOOST_TEST(is_decomposition(svd, m));
    for (const double by : {1e-6, double{NAN}}) {
      BOOST_TEST(!is_product(spoilt(square, by), m, m, Transposed::right));
      BOOST_TEST(!are_eigenpairs({pairs.values, spoilt(pairs.vectors, by)}, square));
      BOOST_TEST(!are_eigenpairs(pairs, spoilt(square, by)));
      BOOST_TEST(!is_decomposition({spoilt(svd.u, by), svd.s, svd.vt}, m));
      BOOST_TEST(!is_decomposition(svd, spoilt(m, by)));
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace muonbench::reference
