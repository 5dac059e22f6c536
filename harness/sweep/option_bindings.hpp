#pragma once

#include "harness/sweep/options.hpp"

// The parts that the rows of option_table.cpp are made of.

namespace muonbench {

/// A kind of value: `parse` reads it from text, and `show` gives it to ids and to an --impl.
template <class Parse, class Show>
struct Syntax {
  Parse parse;
  Show show;
};
template <class Parse, class Show>
Syntax(Parse, Show) -> Syntax<Parse, Show>;

inline auto number(double (*parse)(std::string_view)) {
  return Syntax{parse, [](double value) { return SettingValue(value); }};
}
inline auto whole(int lowest, int highest) {
  return Syntax{[=](std::string_view text) {
                  return static_cast<int>(integer_between(text, lowest, highest));
                },
                [](Index value) { return SettingValue(static_cast<double>(value)); }};
}
/// For ids that have 1000 and not 1e3.
inline auto in_digits(auto syntax) {
  return Syntax{syntax.parse, [](auto value) { return SettingValue(std::to_string(value)); }};
}
inline auto one_of(const auto& names, const char* what) {
  return Syntax{
      [&names, what](std::string_view text) { return row_named(names, what, text).value; },
      [&names](const auto& value) { return SettingValue(name_of(names, value)); }};
}
inline auto yes_or_no() {
  return Syntax{one_of(truth_names, "choice").parse,
                [](bool value) { return SettingValue(value); }};
}

template <class T>
void show_in(SettingValues& values, const std::string& key, const T& value, const auto& syntax) {
  if constexpr (requires { value.has_value(); }) {
    if (value) values[key] = syntax.show(*value);
  } else {
    values[key] = syntax.show(value);
  }
}

auto job_field_setter(auto field, auto parse) {
  return [=](Sweep& sweep, std::string_view text, const std::filesystem::path&,
             const OptionScope& scope) {
    const auto value = parse(text);
    for (Job& job : sweep.jobs) {
      if (scope.takes(job)) field(job) = value;
    }
  };
}

/// Binds an option to a field of each job in its scope.
OptionBinding job_field(auto field, auto syntax) {
  return {job_field_setter(field, syntax.parse),
          [=](const Case& c, const std::string& key, SettingValues& values) {
            show_in(values, key, field(c.job), syntax);
          }};
}

/// Binds an option to a field of the sweep's Settings. `in_id` picks the cases whose ids show it.
OptionBinding settings_field(
    auto field, auto syntax, bool (*in_id)(const Case&) = [](const Case&) { return true; }) {
  return {[=](Sweep& sweep, std::string_view text, const std::filesystem::path&,
              const OptionScope&) { field(sweep.settings) = syntax.parse(text); },
          [=](const Case& c, const std::string& key, SettingValues& values) {
            if (in_id(c)) show_in(values, key, field(*c.settings), syntax);
          }};
}

}  // namespace muonbench
