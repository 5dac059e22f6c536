#include "reference/matrix_truth.hpp"

#include <cmath>
#include <numeric>

#include "reference/normalisation.hpp"
#include "reference/schedule_analysis.hpp"
#include "reference/spectrum.hpp"

namespace muonbench::reference {
namespace {

double root(Index count) { return std::sqrt(static_cast<double>(count)); }

void measure_spectrum(const Matrix& result, Accuracy& accuracy) {
  std::vector<double> squares = symmetric_eigenvalues(gram(result));
  accuracy.sigma_min = std::sqrt(std::max(0.0, squares.front()));
  accuracy.sigma_max = std::sqrt(std::max(0.0, squares.back()));
  for (double& square : squares) square -= 1;
  accuracy.orthogonality_error = norm(squares) / root(result.rows);
}

}  // namespace

// U is square, so multiplying by its transpose keeps every distance.
Projection::Projection(const Svd& basis, const Matrix& result) : along(basis.s.size()) {
  Matrix rotated = multiply(basis.u, result, Transposed::left);
  std::vector<double> rest(rotated.rows);
#pragma omp parallel for if (rotated.values.size() > 1 << 16)
  for (Index i = 0; i < rotated.rows; ++i) {
    const std::span<double> row = rotated.row(i);
    const std::span<const double> v = basis.vt.row(i);
    const double part = along[i] = dot(row, v);
    for (std::size_t j = 0; j < row.size(); ++j) row[j] -= part * v[j];
    rest[i] = norm(row);
  }
  across = norm(rest);
}

double Projection::distance_to(std::span<const double> values) const {
  double sum = across * across;
  for (std::size_t i = 0; i < along.size(); ++i) sum += std::pow(along[i] - values[i], 2);
  return std::sqrt(sum);
}

MatrixTruth::MatrixTruth(std::span<const float> entries, Index rows, Index cols, Storage source)
    : entries_(entries),
      rows_(rows),
      cols_(cols),
      svd_(decompose(wide(entries))),
      rank_(numerical_rank(svd_.s, rows, cols, source)) {}

Matrix MatrixTruth::wide(std::span<const float> entries) const {
  return Matrix::from(entries, rows_, cols_, rows_ > cols_);
}

const MatrixTruth::RowScaled& MatrixTruth::row_scaled(const NewtonSchulzSpec& spec) {
  if (row_scaled_ && row_scaled_->rule == spec.normalisation &&
      row_scaled_->transpose == spec.transpose) {
    return *row_scaled_;
  }
  row_scaled_.reset();
  Matrix x = Matrix::from(entries_, rows_, cols_, spec.transpose);
  const bool eps_won = scale_rows(x, spec.normalisation);
  if (spec.transpose != (rows_ > cols_)) x = x.transposed();
  return row_scaled_.emplace(
      RowScaled{spec.normalisation, spec.transpose, eps_won, decompose(std::move(x))});
}

ExactResult MatrixTruth::exact(const NewtonSchulzSpec& spec, bool predict) {
  ExactResult exact;
  if (spec.normalisation.norm == Norm::aol) {
    const RowScaled& scaled = row_scaled(spec);
    exact.basis = &scaled.svd;
    exact.normalised = scaled.svd.s;
    exact.eps_won = scaled.eps_won;
  } else {
    Normalised normalised = normalise(svd_.s, spec.normalisation);
    exact.basis = &svd_;
    exact.normalised = std::move(normalised.values);
    exact.eps_won = normalised.eps_won;
  }
  exact.values = reference::apply(spec.schedule, exact.normalised);
  if (!predict) return exact;

  const double size = norm(exact.normalised);
  exact.program = program_for(spec, size > 0 ? 1 / size : 1);
  if (!commonest_share_) commonest_share_ = commonest_share(entries_);
  if (size > 0)
    exact.prediction = predict_error(exact.program, exact.normalised, *commonest_share_);
  return exact;
}

double MatrixTruth::polar_error(std::span<const float> result) {
  if (rank_ == 0) return no_value;
  if (polar_factor_.empty()) {
    std::vector<double> ones(svd_.s.size());
    std::fill_n(ones.begin(), rank_, 1);
    Matrix factor = svd_.with_values(ones);
    if (rows_ > cols_) factor = factor.transposed();
    polar_factor_.assign(factor.values.begin(), factor.values.end());
  }
  double sum = 0;
#pragma omp simd simdlen(8) reduction(+ : sum)
  for (std::size_t i = 0; i < result.size(); ++i) {
    const double miss = result[i] - polar_factor_[i];
    sum += miss * miss;
  }
  return std::isfinite(sum) ? std::sqrt(sum) / root(rank_) : no_value;
}

Accuracy MatrixTruth::measure(const ExactResult& exact, const Matrix& result) const {
  Accuracy accuracy;
  if (rank_ > 0) accuracy.method_error = method_error(exact.values, rank_);
  if (!std::isfinite(norm(result.values))) return accuracy;
  measure_spectrum(result, accuracy);

  const Projection seen(svd_, result);
  if (rank_ > 0) {
    std::vector<double> polar(svd_.s.size());
    std::fill_n(polar.begin(), rank_, 1);
    accuracy.polar_error = seen.distance_to(polar) / root(rank_);
    accuracy.alignment =
        dot(seen.along, svd_.s) / std::accumulate(svd_.s.begin(), svd_.s.end(), 0.0);
  }
  const double distance = exact.basis == &svd_
                              ? seen.distance_to(exact.values)
                              : Projection(*exact.basis, result).distance_to(exact.values);
  accuracy.arithmetic_error = distance == 0 ? 0 : distance / norm(exact.values);
  accuracy.error_ratio = distance == 0 ? 0 : accuracy.arithmetic_error / exact.prediction.total();
  return accuracy;
}

}  // namespace muonbench::reference
