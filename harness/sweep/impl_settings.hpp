#pragma once

#include <tuple>

#include "harness/sweep/case.hpp"

// What an --impl is told of a case, beyond the settings that the first release had.

namespace muonbench {

/// For each block: its outputs in each group, its scale, and whether to transpose it.
using ImplBlocks = std::vector<std::tuple<Index, double, bool>>;
ImplBlocks impl_blocks(const Case& c);
/// How many times the blocks' sizes repeat down the outputs.
Index block_groups(const Case& c);

/// The first of a case's flags that version 1 of the interfaces cannot describe, or nothing.
std::string beyond_version_1(const Case& c);

/// The settings that a Python function is given by their own names. A case that version 1 can
/// describe has none of the later ones, since a function may have such a name for something else.
using ImplValue = std::variant<bool, double, std::string, Index, ImplBlocks>;
std::map<std::string, ImplValue> impl_settings(const Case& c);

}  // namespace muonbench
