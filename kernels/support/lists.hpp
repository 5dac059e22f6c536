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

/// The items for which `is_wanted` holds.
template <class Item>
std::vector<Item> filtered(std::vector<Item> items, auto is_wanted) {
  std::erase_if(items, std::not_fn(is_wanted));
  return items;
}

/// Pointers to them.
auto pointers_to(auto& items, auto is_wanted) {
  std::vector<decltype(&*std::begin(items))> pointers;
  for (auto& item : items) {
    if (std::invoke(is_wanted, item)) pointers.push_back(&item);
  }
  return pointers;
}

/// The first of those, or null.
auto first_where(auto& items, const auto& is_wanted) {
  const auto found = std::ranges::find_if(items, is_wanted);
  return found == std::end(items) ? nullptr : &*found;
}

bool is_among(const auto& items, const auto& item) { return std::ranges::count(items, item) > 0; }

template <class Item>
void append(std::vector<Item>& list, const auto& items) {
  list.insert(list.end(), std::begin(items), std::end(items));
}

}  // namespace muonbench
