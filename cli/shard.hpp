#pragma once

#include "cli/command.hpp"
#include "harness/ranks/deal.hpp"

namespace muonbench::cli {

struct Shard {
  int number;  ///< from 1
  int count;

  [[nodiscard]] std::vector<Case> part_of(const std::vector<Case>& cases) const {
    return share_of(cases, number % count, count);
  }
};

Flag shard_flag();
std::optional<Shard> shard_of(const Arguments& arguments);

}  // namespace muonbench::cli
