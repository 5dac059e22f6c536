#pragma once

#include "harness/inputs/models/routing.hpp"

namespace muonbench {

/// A shape like the given one that the rules' split fits. With equal blocks, each has the given
/// shape. With sizes, those replace its outputs: three times over, if they are interleaved.
std::string shape_to_split(std::string_view shape, const RoutingRules& rules);

}  // namespace muonbench
