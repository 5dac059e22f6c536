#pragma once

#include "harness/support/toml_text.hpp"
#include "harness/sweep/sweep.hpp"

namespace muonbench {

/// The options of one [[sweep]] of the file at `path`.
Request request_in(const toml::table& sweep, const std::filesystem::path& path);

}  // namespace muonbench
