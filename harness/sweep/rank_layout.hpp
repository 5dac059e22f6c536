#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "kernels/support/names.hpp"

// What --ranks and --placement ask of an optimizer class. These are torch.distributed's ranks, and
// have nothing to do with the MPI ranks that our own kernels run on.

namespace muonbench {

/// How many ranks there are, and how each parameter lies on them.
struct RankLayout {
  enum class Placement : std::uint8_t {
    sharded,     ///< DTensors that are cut along dimension 0, as under FSDP2
    replicated,  ///< whole tensors on every rank, as under DDP
    columns,     ///< DTensors that are cut along dimension 1; vectors are replicated
    hybrid       ///< replicas of groups of ranks that are sharded, as under HSDP
  };

  int ranks = 0;  ///< 0 is one plain process
  Placement placement = Placement::sharded;

  /// The copies of each element. A hybrid has as few as the count allows.
  [[nodiscard]] int replicas() const;
  /// The pieces that each tensor is cut into.
  [[nodiscard]] int shards() const { return ranks / replicas(); }
  /// A hybrid needs both replicas and shards, so its count cannot be prime.
  [[nodiscard]] bool is_possible() const { return placement != Placement::hybrid || shards() > 1; }
  [[nodiscard]] std::string placement_name() const;
  bool operator==(const RankLayout&) const = default;
};

inline constexpr std::array<Named<RankLayout::Placement>, 4> placement_names{
    {{"sharded", RankLayout::Placement::sharded},
     {"replicated", RankLayout::Placement::replicated},
     {"columns", RankLayout::Placement::columns},
     {"hybrid", RankLayout::Placement::hybrid}}};

struct RankChoice {
  static constexpr int most_ranks = 64;  ///< that muonbench starts by itself

  std::vector<int> counts;  ///< in rising order; empty if there are to be no ranks
  std::vector<RankLayout::Placement> placements;

  /// From the values of each flag, which are comma lists. `launched` is the count that torchrun
  /// gives, if it is to be used too. Throws InputError.
  static RankChoice parse(const std::vector<std::string>& ranks,
                          const std::vector<std::string>& placements, int launched = 0);
  /// Each count with each placement that is possible there.
  [[nodiscard]] std::vector<RankLayout> layouts() const;
};

}  // namespace muonbench
