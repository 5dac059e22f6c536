#include "harness/sweep/options.hpp"

#include <set>

#include "kernels/support/errors.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

// The fallback's settings are compared with that optimizer's defaults, and its name with AdamW's.
Case at_defaults(Case c) {
  static const auto usual_settings = std::make_shared<const Settings>();
  Job usual{{c.job.optimizer}};
  usual.fallback.hyperparameters = c.job.fallback.optimizer->defaults;
  c.job = std::move(usual);
  c.settings = usual_settings;
  return c;
}

}  // namespace

std::string text_of(const SettingValue& value) {
  if (const auto* truth = std::get_if<bool>(&value)) return name_of(truth_names, *truth);
  if (const auto* whole = std::get_if<Index>(&value)) return std::to_string(*whole);
  if (const auto* number = std::get_if<double>(&value)) return number_text(*number);
  return std::get<std::string>(value);
}

SettingValues settings_of(const Case& c) {
  SettingValues values;
  for (const SweepOption& option : sweep_options()) {
    if (option.binding.read) option.binding.read(c, option.key, values);
  }
  return values;
}

SettingValues changed_settings(const Case& c) {
  const Case usual = at_defaults(c);
  SettingValues values;
  SettingValues defaults;
  for (const SweepOption& option : sweep_options()) {
    if (!option.binding.read || !option.scope.covers(c)) continue;
    option.binding.read(c, option.key, values);
    option.binding.read(usual, option.key, defaults);
  }
  std::erase_if(values, [&](const auto& setting) {
    return defaults.contains(setting.first) && defaults.at(setting.first) == setting.second;
  });
  return values;
}

void refuse_unchecked_limits(std::span<const Case> cases, bool verifies) {
  const std::array<std::pair<const char*, std::optional<double> AccuracyLimits::*>, 3> limits{
      {{"max-orthogonality-error", &AccuracyLimits::orthogonality_error},
       {"max-polar-error", &AccuracyLimits::polar_error},
       {"max-error-ratio", &AccuracyLimits::error_ratio}}};
  for (const auto& [name, field] : limits) {
    const OptionScope& scope = row_named(sweep_options(), "flag", name).scope;
    const auto limited = pointers_to(cases, [&, limit = field](const Case& c) {
      return (c.settings->limits.*limit).has_value();
    });
    if (limited.empty()) continue;
    if (!verifies) throw InputError("--{} cannot be checked with --no-verify or --profile", name);
    if (std::ranges::none_of(limited, [&](const Case* c) { return scope.covers(*c); }))
      throw InputError("--{} cannot be checked on any of these cases: it applies only to {}", name,
                       scope.description);
  }
}

void refuse_misplaced(std::span<const Case> cases) {
  std::set<std::string> placed;
  for (const Case& c : cases) {
    if (c.why_misplaced().empty()) placed.insert({c.device.name(), c.implementation->name});
  }
  for (const Case& c : cases) {
    if (!placed.contains(c.device.name()) ||
        (c.implementation->is_users() && !placed.contains(c.implementation->name)))
      throw InputError("{}", c.why_misplaced());
  }
}

std::vector<std::string> unused_flags(const Request& flags, std::span<const Case> cases) {
  std::vector<std::string> warnings;
  if (cases.empty()) return warnings;
  const bool judges_users_code =
      std::ranges::any_of(cases, [](const Case& c) { return c.implementation->is_users(); });
  for (const auto& [name, given] : flags) {
    const SweepOption& option = row_named(sweep_options(), "flag", name);
    const OptionScope& scope = option.scope;
    if (std::ranges::any_of(cases, [&](const Case& c) { return scope.covers(c); })) continue;
    if (judges_users_code && !option.is_axis() &&
        std::ranges::none_of(cases, scope.takes, &Case::job)) {
      throw InputError("--{} would not be tested on your kernel: it applies only to {}", name,
                       scope.description);
    }
    warnings.push_back(
        fmt::format("--{} was ignored: it applies only to {}", name, scope.description));
  }
  return warnings;
}

}  // namespace muonbench
