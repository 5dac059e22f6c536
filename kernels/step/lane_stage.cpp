#include "kernels/step/lane_stage.hpp"

namespace muonbench {

LaneStage::LaneStage(Arena& arena, const LaneRule& rule, const Shape& group, bool of_columns,
                     const Sharding& sharding)
    : scaling_{.rule = rule, .lanes = of_columns ? group.cols : group.rows},
      of_columns_(of_columns),
      link_(sharding.link) {
  const bool ranks_own_lanes = link_ != nullptr && sharding.partition.dim == (of_columns ? 1 : 0);
  const int owners = ranks_own_lanes ? sharding.partition.ranks : 1;
  scaling_.count = ceil_div(scaling_.lanes, owners);
  scaling_.first = ranks_own_lanes ? link_->rank() * scaling_.count : 0;
  scaling_.stride = owners * scaling_.count;
  scaling_.squares = arena.scalars(group.batch * scaling_.stride);
  scaling_.factors = arena.scalars(group.batch * scaling_.count);
}

LaneFactors LaneStage::run(Device& device, const View& matrices, float* const* variances) const {
  LaneScaling scaling = scaling_;
  scaling.batch = matrices.batch;
  scaling.variances = variances;
  const Index sums = scaling.batch * scaling.stride;
  if (link_ != nullptr) device.fill(scaling.squares, 0, sums * Index{sizeof(double)});
  device.sum_lanes({matrices, of_columns_, scaling.squares + scaling.first, scaling.stride});
  if (link_ != nullptr) link_->sum(std::span(scaling.squares, sums));
  device.scale_lanes(scaling);
  return {scaling.factors, matrices.data, matrices.rows, matrices.cols, of_columns_};
}

}  // namespace muonbench
