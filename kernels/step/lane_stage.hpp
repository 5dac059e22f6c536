#pragma once

#include "kernels/arena.hpp"
#include "kernels/ranks/parallel_newton_schulz.hpp"

namespace muonbench {

/// Finds the factors that a LaneRule gives to the rows or the columns of some matrices.
///
/// Over ranks, the sums of each shard are added up, which is one number for each lane. Every rank
/// then has the whole matrix's norms and keeps all of its variances.
class LaneStage {
 public:
  /// For up to `group.batch` matrices at a time, whose whole shape that is.
  LaneStage(Arena& arena, const LaneRule& rule, const Shape& group, bool of_columns,
            const Sharding& sharding);

  /// The factors stay until the next run. `variances` is null, or has a pointer for each matrix.
  LaneFactors run(Device& device, const View& matrices, float* const* variances = nullptr) const;

 private:
  LaneScaling scaling_;
  bool of_columns_;
  Link* link_;
};

}  // namespace muonbench
