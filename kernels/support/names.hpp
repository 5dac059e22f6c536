#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/support/lists.hpp"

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
  return mapped(table, [](const auto& row) { return std::string(row.name); });
}

/// Null if there is no such row.
template <class Table>
auto find_row(const Table& table, std::string_view name) {
  return first_where(table,
                     [key = folded(name)](const auto& row) { return folded(row.name) == key; });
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
