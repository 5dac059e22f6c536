#pragma once

#include "kernels/optimizers/lane_rule.hpp"
#include "kernels/view.hpp"

// Scaling the lanes (rows or columns) of matrices takes one read of them for LaneSums, and a
// LaneScaling on those sums. The pass that comes next applies the factors as it reads.

namespace muonbench {

struct LaneSums {
  View in;  ///< dense
  bool of_columns = false;
  double* squares = nullptr;  ///< one for each lane
  Index stride = 0;           ///< of `squares`, from one matrix to the next
};

struct LaneScaling {
  LaneRule rule;
  Index batch = 0;
  Index lanes = 0;            ///< of a whole matrix
  double* squares = nullptr;  ///< from LaneSums; they are overwritten
  Index stride = 0;
  float* const* variances = nullptr;  ///< in device memory: each matrix's, if they have any
  /// Gets `count` for each matrix, from lane `first` on: a rank needs only those of its shard.
  double* factors = nullptr;
  Index first = 0;
  Index count = 0;

  /// Leaves a lane's weight in the place of its sum, and gives the sum of its weighted squares.
  [[nodiscard]] MUONBENCH_HOST_DEVICE double weigh(Index matrix, Index lane, double total) const {
    double& entry = squares[matrix * stride + lane];
    const double sum = entry;
    entry = rule.weight(sum, total, variances == nullptr ? nullptr : variances[matrix] + lane);
    return sum * entry * entry;
  }
  MUONBENCH_HOST_DEVICE void write_factor(Index matrix, Index i, double shared) const {
    factors[matrix * count + i] = shared * squares[matrix * stride + first + i];
  }
};

/// What an Update multiplies its directions by, which all lie in one dense batch of matrices.
struct LaneFactors {
  const double* values = nullptr;  ///< null for none
  const void* matrices = nullptr;
  Index rows = 0;
  Index cols = 0;
  bool of_columns = false;

  /// The factors that lie along a row, counted through the batch, or the one that it has.
  [[nodiscard]] MUONBENCH_HOST_DEVICE const double* of_row(Index row) const {
    return values + (of_columns ? row / rows * cols : row);
  }
  /// Counted in elements of `bytes` from the start of the batch.
  [[nodiscard]] MUONBENCH_HOST_DEVICE Index position_of(const void* direction, Index bytes) const {
    return (static_cast<const char*>(direction) - static_cast<const char*>(matrices)) / bytes;
  }
};

}  // namespace muonbench
