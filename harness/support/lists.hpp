#pragma once

#include <algorithm>
#include <functional>
#include <vector>

// Making one list from another. C++20's ranges have no `to<std::vector>`.

namespace muonbench {

/// `function` of each item. It may be a pointer to a member.
auto mapped(auto&& items, auto function) {
  std::vector<std::decay_t<decltype(std::invoke(function, *std::begin(items)))>> results;
  for (auto&& item : items) results.push_back(std::invoke(function, item));
  return results;
}

/// Pointers to the items for which `is_wanted` holds.
auto pointers_to(auto& items, auto is_wanted) {
  std::vector<decltype(&*std::begin(items))> pointers;
  for (auto& item : items) {
    if (std::invoke(is_wanted, item)) pointers.push_back(&item);
  }
  return pointers;
}

/// The first of those, or null.
auto first_where(auto& items, auto is_wanted) {
  const auto found = std::ranges::find_if(items, is_wanted);
  return found == std::end(items) ? nullptr : &*found;
}

}  // namespace muonbench
