#pragma once

#include "harness/check/class_settings.hpp"

namespace muonbench {

/// Runs a Muon class at its own defaults as each built-in recipe. The one that it matches, or else
/// the nearest, goes into `settings`, with a note that says how the class differs from it.
void adopt_nearest_recipe(ClassSettings& settings, Bench& bench, Devices& devices);

/// Whether this value of an option makes other cases of `request`.
bool changes_case(const Request& request, const std::string& option, const OptionValue& value);

}  // namespace muonbench
