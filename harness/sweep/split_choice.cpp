#include "harness/sweep/split_choice.hpp"

#include "harness/inputs/tensor_file.hpp"
#include "harness/sweep/axis_values.hpp"

namespace muonbench {

std::string shape_to_split(std::string_view shape, const RoutingRules& rules) {
  const Split& split = rules.split.sizes;
  if (split.is_whole()) return std::string(shape);
  std::vector<Index> dims = parse_shape(shape);
  if (dims.size() == 1) dims.push_back(dims.front());
  Index& outputs = dims[dims.size() - (rules.weights == Weights::out_in ? 2 : 1)];
  // Under three repeats, other ways to interleave could give the same blocks.
  outputs = split.sizes.empty() ? outputs * split.equal_blocks
                                : split.period() * (split.interleaved ? 3 : 1);
  return dims_text(dims);
}

}  // namespace muonbench
