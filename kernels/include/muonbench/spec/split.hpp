#pragma once

#include <numeric>
#include <vector>

#include "muonbench/spec/shape.hpp"

namespace muonbench {

/// How a fused weight is cut along its outputs into blocks, each of which is stepped as a matrix of
/// its own: `{4}` is four heads, and `{.sizes = {2048, 512, 512}}` is Q, K and V.
struct Split {
  Index equal_blocks = 1;      ///< where there are no `sizes`
  std::vector<Index> sizes{};  ///< the outputs of each block
  bool interleaved = false;    ///< the sizes repeat, and a block has its part of every repeat

  [[nodiscard]] bool is_whole() const { return equal_blocks == 1 && sizes.empty(); }
  /// The outputs of one repeat of `sizes`.
  [[nodiscard]] Index period() const { return std::reduce(sizes.begin(), sizes.end()); }
  [[nodiscard]] bool fits(Index outputs) const {
    if (sizes.empty()) return outputs % equal_blocks == 0;
    return interleaved ? outputs % period() == 0 : outputs == period();
  }
  friend bool operator==(const Split&, const Split&) = default;
};

}  // namespace muonbench
