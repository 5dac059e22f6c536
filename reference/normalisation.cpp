#include "reference/normalisation.hpp"

#include <algorithm>
#include <cmath>

namespace muonbench::reference {

double scale_for_norm(const Normalisation& rule, double norm) {
  const double divisor = rule.eps_mode == EpsMode::add ? rule.factor * norm + rule.eps
                                                       : std::max(rule.factor * norm, rule.eps);
  return divisor == 0 ? 0 : 1 / divisor;
}

double scale_for_row(const Normalisation& rule, double row_sum) {
  const double divisor = std::sqrt(std::max(row_sum, rule.eps));
  return divisor == 0 ? 0 : 1 / divisor;
}

Normalised normalise(std::span<const double> singular_values, const Normalisation& rule) {
  Normalised result{{singular_values.begin(), singular_values.end()}};
  double power = 2;
  switch (rule.norm) {
    case Norm::none:
      return result;
    case Norm::schatten4:
      power = 4;
      break;
    case Norm::frobenius:
    case Norm::aol:
      break;
  }
  double sum = 0;
  for (const double s : singular_values) sum += std::pow(s, power);
  const double size = std::pow(sum, 1 / power);
  for (double& s : result.values) s *= scale_for_norm(rule, size);
  result.eps_won = rule.factor * size < rule.eps;
  return result;
}

bool scale_rows(Matrix& g, const Normalisation& rule) {
  const Matrix a = gram(g);
  bool eps_won = false;
  for (Index i = 0; i < g.rows; ++i) {
    double sum = 0;
    for (const double entry : a.row(i)) sum += std::fabs(entry);
    eps_won = eps_won || (sum > 0 && sum < rule.eps);  // a zero row loses nothing
    for (double& entry : g.row(i)) entry *= scale_for_row(rule, sum);
  }
  return eps_won;
}

}  // namespace muonbench::reference
