#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

// Looking things up in tables whose rows have a `name`.

namespace muonbench {

template <class Value>
struct Named {
  std::string_view name;
  Value value;
};

/// Lower case, with '_' for '-': the form in which names are compared.
std::string folded(std::string_view name);

/// "unknown dtype 'bf61'; did you mean 'bf16'? The choices are ..."
std::string unknown_name_message(std::string_view what, std::string_view name,
                                 const std::vector<std::string>& choices);
[[noreturn]] void reject_name(std::string_view what, std::string_view name,
                              const std::vector<std::string>& choices);

template <class Table>
std::vector<std::string> names_in(const Table& table) {
  std::vector<std::string> names;
  names.reserve(std::size(table));
  for (const auto& row : table) names.emplace_back(row.name);
  return names;
}

/// Null if there is no such row.
template <class Table>
auto find_row(const Table& table, std::string_view name) {
  const auto row =
      std::ranges::find(table, folded(name), [](const auto& r) { return folded(r.name); });
  return row == std::end(table) ? nullptr : &*row;
}

template <class Table>
const auto& row_named(const Table& table, std::string_view what, std::string_view name) {
  const auto* row = find_row(table, name);
  if (row == nullptr) reject_name(what, name, names_in(table));
  return *row;
}

/// The first name that the table has for `value`; later ones are aliases.
template <class Table, class Value>
std::string name_of(const Table& table, const Value& value) {
  return std::string(
      std::ranges::find(table, value, [](const auto& row) { return row.value; })->name);
}

}  // namespace muonbench
