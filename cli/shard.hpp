#pragma once

#include "cli/command.hpp"
#include "harness/sweep/case.hpp"

namespace muonbench::cli {

struct Shard {
  int number;  ///< from 1
  int count;
};

Flag shard_flag();
std::optional<Shard> shard_of(const Arguments& arguments);
/// The share of the sweep that --shard names, or all of it.
std::vector<Case> chosen_shard(const Arguments& arguments, const std::vector<Case>& cases);

}  // namespace muonbench::cli
