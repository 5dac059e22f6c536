#include "reference/slack.hpp"

#include <cmath>

#include "reference/vectors.hpp"

namespace muonbench::reference {
namespace {

// An error of 6 deviations comes once in 5e8 entries.
constexpr double deviations = 6;
// Moving all entries the same way, and the state with them, overstates the effect of independent
// errors about twice. A change of under twice that again is left to the limit on the whole error.
constexpr double out_of_proportion = 4;

double rms(const Matrix& m) {
  return norm(m.values) / std::sqrt(static_cast<double>(m.values.size()));
}

// The size of each entry, smoothed as its row's times its column's, and scaled to an RMS of `size`.
Matrix smoothed(const Matrix& m, double size) {
  std::vector<double> rows(m.rows);
  std::vector<double> cols(m.cols);
  for (Index row = 0; row < m.rows; ++row) {
    for (Index col = 0; col < m.cols; ++col) {
      rows[row] += m(row, col) * m(row, col);
      cols[col] += m(row, col) * m(row, col);
    }
  }
  Matrix sizes(m.rows, m.cols);
  for (Index row = 0; row < m.rows; ++row) {
    for (Index col = 0; col < m.cols; ++col) sizes(row, col) = std::sqrt(rows[row] * cols[col]);
  }
  set_norm(sizes.values, size * std::sqrt(static_cast<double>(m.values.size())));
  return sizes;
}

// The most that rounding moves each entry of O by. Errors gather where the emulation has them, or
// else follow the entries' own size.
Matrix reach_of_rounding(const Slack::Step& step) {
  Matrix error = step.emulated;
  error.values = minus(std::move(error.values), step.orthogonal.values);
  const double typical = rms(step.orthogonal);
  const double predicted = step.predicted_error * typical;
  const Matrix relative = smoothed(step.orthogonal, predicted);
  // An emulation that has blown up says nothing of a kernel that has not.
  Matrix reach =
      std::isfinite(rms(error)) ? smoothed(error, std::max(rms(error), predicted)) : relative;
  const double svd_error = 1e-10 * typical;  // it gives a zero row a sign that means nothing
  for (std::size_t i = 0; double& entry : reach.values)
    entry = deviations * std::max(entry, relative.values[i++]) + svd_error;
  return reach;
}

enum class Move : std::uint8_t { outward, inward, inward_to_zero };

Matrix moved(Matrix o, const Matrix& reach, Move move) {
  for (std::size_t i = 0; double& entry : o.values) {
    const double size = std::fabs(entry) + (move == Move::outward ? 1 : -1) * reach.values[i++];
    entry = std::copysign(1, entry) * (move == Move::inward_to_zero ? std::max(0.0, size) : size);
  }
  return o;
}

}  // namespace

// The largest change of each entry of the direction, over both ends of O and both of the state.
Matrix Slack::direction_change(const Step& step, const Matrix& reach) {
  Matrix change(reach.rows, reach.cols);
  if (rescale_ == nullptr) return change;
  for (const std::vector<double>* end : {&high_state_, &low_state_}) {
    for (const Move move : {Move::outward, Move::inward}) {
      std::vector<double> state = *end;
      Matrix other = moved(step.orthogonal, reach, move);
      rescale_(other, state, h_);
      for (std::size_t i = 0; i < change.values.size(); ++i)
        change.values[i] =
            std::max(std::fabs(other.values[i] - step.direction.values[i]), change.values[i]);
    }
  }
  const auto advance = [&](std::vector<double>& state, Move move, double way) {
    Matrix o = moved(step.orthogonal, reach, move);
    rescale_(o, state, h_);
    for (double& value : state) {
      const double rounding =
          2 * state_format_->unit_roundoff * std::fabs(value) + state_format_->smallest_spacing;
      value = std::copysign(std::max(0.0, std::fabs(value) + way * rounding), value);
    }
  };
  advance(high_state_, Move::outward, 1);
  advance(low_state_, Move::inward_to_zero, -1);
  return change;
}

void Slack::add(const Step& step) {
  const Matrix reach = reach_of_rounding(step);
  const Matrix change = direction_change(step, reach);
  const double usual_change =
      rms(reach) * norm(step.direction.values) / norm(step.orthogonal.values);
  if (slack_.values.empty()) slack_ = Matrix(reach.rows, reach.cols);

  for (std::size_t i = 0; i < slack_.values.size(); ++i) {
    double& slack = slack_.values[i];
    const bool is_cautious = h_.decay == Decay::cautious;
    const double p = is_cautious ? step.parameters.values[i] : 0;
    if (is_cautious && !(std::fabs(step.orthogonal.values[i]) >= reach.values[i])) {
      slack += step.decay_rate * (std::fabs(p) + slack);
    } else if (!is_cautious || (step.direction.values[i] * p > 0 && std::fabs(p) > slack)) {
      slack *= std::fabs(1 - step.decay_rate);
    }
    if (change.values[i] > out_of_proportion * usual_change)
      slack += step.step_size * change.values[i];
  }
}

double Slack::of_state() const { return norm(minus(high_state_, low_state_)); }

}  // namespace muonbench::reference
