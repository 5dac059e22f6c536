#pragma once

#include <functional>
#include <variant>

#include "harness/sweep/case.hpp"

// The table of a sweep's options, which option_table.cpp holds. Flags, the keys of suites and
// recipes, case ids, a report's `settings`, what an --impl is told and the keywords of the Python
// package are all read from it.

namespace muonbench {

/// The cases that an option means something to.
struct OptionScope {
  std::string_view description;  ///< completes "it applies only to"
  bool (*takes)(const Job& job) = [](const Job&) { return true; };
  bool (*matters)(const Case& c) = [](const Case&) { return true; };

  [[nodiscard]] bool covers(const Case& c) const { return takes(c.job) && matters(c); }
};

/// Where an option goes besides `run`.
enum Reach : std::uint8_t {
  run_only = 0,
  to_verify = 1,
  to_train = 2,
  to_impl = 4,
  not_with_impl = 8,  ///< it changes the step, and no --impl can be told of it
};

/// How an option's text gets into a sweep, and how its value is read back from a case.
struct OptionBinding {
  std::function<void(Sweep&, std::string_view text, const std::filesystem::path& base,
                     const OptionScope&)>
      apply;
  /// Empty for an option that has no key in case ids.
  std::function<void(const Case&, const std::string& key, SettingValues&)> read{};
};

struct SweepOption {
  std::string_view name;
  /// Empty for a switch, which has --NAME and --no-NAME. The Python package reads SHAPE, HxW, SET,
  /// DTYPE and NAME=VALUE to know what a tuple, an array or a dict means.
  std::string_view value_name;
  std::string help;
  OptionScope scope;
  unsigned reach;
  OptionBinding binding;
  std::string_view axis_default{};  ///< only an axis has one
  std::string key = folded(name);   ///< in case ids and reports, and for an --impl

  [[nodiscard]] bool is_axis() const { return !axis_default.empty(); }
  /// Each of its values counts, and not only the last.
  [[nodiscard]] bool is_repeatable() const {
    return value_name == "GLOB" || value_name == "NAME=VALUE";
  }
};

/// In the order in which they are applied.
std::span<const SweepOption> sweep_options();

/// Every setting of a case, whether or not it applies.
SettingValues settings_of(const Case& c);
/// Those that apply to it and are not at their defaults. They are the keys of its id.
SettingValues changed_settings(const Case& c);
/// As an object of either of nlohmann's types.
template <class Object>
Object json_object(const SettingValues& values) {
  Object object = Object::object();
  for (const auto& [name, value] : values)
    std::visit([&, &key = name](const auto& typed) { object[key] = typed; }, value);
  return object;
}
/// As an id shows it.
std::string text_of(const SettingValue& value);

/// A warning for each flag that applies to none of the cases. Where a user's kernel is judged, a
/// setting of some other optimizer is refused instead, since exit 0 would seem to vouch for it.
std::vector<std::string> unused_flags(const Request& flags, std::span<const Case> cases);

/// Refuses an accuracy limit that no case would be held to, since it would be reported as met.
void refuse_unchecked_limits(std::span<const Case> cases, bool verifies = true);

/// Refuses a device on which none of the cases can run, and a user's kernel that can run on none.
void refuse_misplaced(std::span<const Case> cases);

}  // namespace muonbench
