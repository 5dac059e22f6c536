#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include <toml++/toml.h>

namespace muonbench {

/// Valid TOML as it is, and else as people type it: under a title, with Python's round brackets or
/// typographic quotes. A first line whose first word `is_key` is a mistyped setting, not a title.
/// Messages start with `path` and the line.
toml::table parse_toml(const std::string& text, const std::filesystem::path& path,
                       const std::function<bool(const std::string&)>& is_key = {});

}  // namespace muonbench
