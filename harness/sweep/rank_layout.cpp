#include "harness/sweep/rank_layout.hpp"

#include <set>

#include "harness/sweep/axis_values.hpp"
#include "harness/sweep/sweep.hpp"
#include "kernels/support/errors.hpp"

namespace muonbench {

int RankLayout::replicas() const {
  if (placement != Placement::hybrid) return placement == Placement::replicated ? ranks : 1;
  for (int factor = 2; factor < ranks; ++factor) {
    if (ranks % factor == 0) return factor;
  }
  return ranks;
}

std::string RankLayout::placement_name() const { return name_of(placement_names, placement); }

RankChoice RankChoice::parse(const std::vector<std::string>& ranks,
                             const std::vector<std::string>& placements, int launched) {
  using enum RankLayout::Placement;
  const auto each_item = [](const char* flag, const auto& lists, const auto& take) {
    for (const std::string& list : lists)
      in_context(flag, [&] { std::ranges::for_each(split_list(list), take); });
  };
  std::set<int> counts;
  if (launched > 0) counts.insert(launched);
  each_item("--ranks", ranks, [&](const std::string& item) {
    if (launched == 0 || item != std::to_string(launched))
      counts.insert(static_cast<int>(integer_between(item, 1, most_ranks)));
  });
  std::set<RankLayout::Placement> kinds;
  each_item("--placement", placements, [&](const std::string& item) {
    kinds.insert(row_named(placement_names, "placement", item).value);
  });
  if (counts.empty() && !kinds.empty())
    throw InputError("--placement needs --ranks, as in --ranks 2,4");
  const auto has_hybrid = [](int count) { return RankLayout{count, hybrid}.is_possible(); };
  if (kinds.contains(hybrid) && std::ranges::none_of(counts, has_hybrid))
    throw InputError("--placement hybrid needs a number of ranks with two factors, such as 4 or 6");
  if (kinds.empty()) kinds = {sharded, replicated};
  return {{counts.begin(), counts.end()}, {kinds.begin(), kinds.end()}};
}

std::vector<RankLayout> RankChoice::layouts() const {
  std::vector<RankLayout> all;
  for (const int count : counts) {
    for (const RankLayout::Placement placement : placements) all.push_back({count, placement});
  }
  return filtered(all, &RankLayout::is_possible);
}

}  // namespace muonbench
