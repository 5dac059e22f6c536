#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/view.hpp"
#include "muonbench/spec/newton_schulz.hpp"

namespace muonbench {

enum class Parallel : std::uint8_t {
  none,
  duplicated,   ///< every rank gathers the shards, and orthogonalises the whole
  distributed,  ///< the split side is the one that XX^T sums over, and the ranks sum that product
  sharded,      ///< each matrix is sent to one rank, and its result comes back
};

/// How every matrix is split over the ranks. As in FSDP2 all shards have one size: those at the end
/// are padded with zeros, which every step maps to zeros, so no rank is ever without work.
struct Partition {
  Parallel mode = Parallel::none;
  int dim = 0;  ///< 0 splits the rows, and 1 the columns
  int ranks = 1;

  [[nodiscard]] Shape shard_of(Shape whole) const {
    Index& side = dim == 0 ? whole.rows : whole.cols;
    side = ceil_div(side, ranks);
    return whole;
  }

  /// What a rank holds of the matrices, without its padding. It may have no rows or no columns.
  [[nodiscard]] View part_of(const View& whole, int rank) const {
    const Index side = dim == 0 ? whole.rows : whole.cols;
    const Index first = std::min(side, rank * ceil_div(side, ranks));
    const Index length = std::min(side - first, ceil_div(side, ranks));
    return dim == 0 ? whole.block(first, 0, length, whole.cols)
                    : whole.block(0, first, whole.rows, length);
  }

  /// What each rank's own recurrence works on.
  [[nodiscard]] NewtonSchulzSpec local(NewtonSchulzSpec whole) const {
    if (mode == Parallel::distributed) whole.shape = shard_of(whole.shape);
    return whole;
  }
};

}  // namespace muonbench
