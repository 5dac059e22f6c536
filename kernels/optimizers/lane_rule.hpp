#pragma once

#include <cmath>

#include "kernels/host_device.hpp"
#include "muonbench/spec/hyperparameters.hpp"

namespace muonbench {

/// Finds a factor for each lane (a row or a column) of a matrix, from the lanes' sums of squares
/// alone. The factor is the lane's own weight times one that all lanes share.
class LaneRule {
 public:
  /// Before Newton-Schulz: each row gets the root mean square of the rows' norms.
  static LaneRule equal_norms(Index lanes) {
    LaneRule rule;
    rule.equal_lanes_ = static_cast<double>(lanes);
    return rule;
  }

  /// After it: the matrix keeps its norm, or gets that of an orthogonal one. With a variance, each
  /// lane is first divided by its running root mean square, which is NorMuon (Li et al.).
  static LaneRule rescale(const Hyperparameters& h, Index lanes, Index lane_length) {
    LaneRule rule;
    rule.wanted_squares_ =
        h.renormalize ? static_cast<double>(lanes < lane_length ? lanes : lane_length) : 0;
    rule.lane_length_ = static_cast<double>(lane_length);
    rule.beta_ = h.beta2;
    (h.eps_mode == EpsMode::add ? rule.added_eps_ : rule.least_variance_) = h.eps;
    return rule;
  }

  /// `total` is the whole matrix's sum of squares. It advances the lane's variance, if it has one.
  MUONBENCH_HOST_DEVICE double weight(double squares, double total, float* variance) const {
    constexpr double least_norm = 1e-6;  // as in nanochat
    if (equal_lanes_ > 0) return 1 / std::fmax(std::sqrt(squares), least_norm);
    if (variance == nullptr) return 1;
    const double mean = squares * ratio(wanted(total), total) / lane_length_;
    const double v = beta_ * *variance + (1 - beta_) * mean;
    *variance = static_cast<float>(v);
    return 1 / (std::sqrt(std::fmax(v, least_variance_)) + added_eps_);
  }

  /// `weighted` is the sum of squares that the weights alone would give the matrix.
  [[nodiscard]] MUONBENCH_HOST_DEVICE double shared_factor(double total, double weighted) const {
    return std::sqrt(equal_lanes_ > 0 ? total / equal_lanes_ : ratio(wanted(total), weighted));
  }

 private:
  [[nodiscard]] MUONBENCH_HOST_DEVICE double wanted(double total) const {
    return wanted_squares_ > 0 ? wanted_squares_ : total;
  }
  // A zero matrix stays zero.
  MUONBENCH_HOST_DEVICE static double ratio(double a, double b) { return b == 0 ? 0 : a / b; }

  double equal_lanes_ = 0;
  double wanted_squares_ = 0;
  double lane_length_ = 1;
  double beta_ = 0;
  double added_eps_ = 0;
  double least_variance_ = 0;
};

}  // namespace muonbench
