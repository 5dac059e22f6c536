#pragma once

#include <functional>

#include "harness/sweep/case.hpp"

// The flags of a sweep, which are also the keys of suites and recipes.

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
  since_version_2 = 8,  ///< of muonbench_kernel.h: an older kernel cannot know of it
};

using SettingValue = std::variant<bool, double, std::string>;
using SettingValues = std::map<std::string, SettingValue>;

/// How an option's text gets into a sweep, and how its value is read back from a case.
struct OptionBinding {
  std::function<void(Sweep&, std::string_view text, const std::filesystem::path& base,
                     const OptionScope&)>
      apply;
  /// Empty for an option that has no key in case ids.
  std::function<void(const Case&, const std::string& key, SettingValues&)> read{};
};

struct SweepOption {
  std::string_view name;        ///< with _ for -, its key in case ids and for an --impl
  std::string_view value_name;  ///< empty for a switch, which has --NAME and --no-NAME
  std::string help;
  OptionScope scope;
  unsigned reach;
  OptionBinding binding;
  std::string_view axis_default{};  ///< only an axis has one

  [[nodiscard]] bool is_axis() const { return !axis_default.empty(); }
  /// Each of its values counts, and not only the last.
  [[nodiscard]] bool is_repeatable() const {
    return value_name == "GLOB" || value_name == "NAME=VALUE";
  }
};

/// In the order in which they are applied.
std::span<const SweepOption> sweep_options();

/// The keys of a case's id: the settings that apply to it and are not at their defaults.
std::map<std::string, std::string> changed_settings(const Case& c);
/// A warning for each flag that applies to none of the cases, or whose value a later one replaced.
std::vector<std::string> unused_flags(const Request& flags, std::span<const Case> cases);

/// Refuses an accuracy limit that no case would be held to, since it would be reported as met.
void refuse_unchecked_limits(std::span<const Case> cases, bool verifies = true);

}  // namespace muonbench
