#pragma once

#include <string>
#include <string_view>

#include "muonbench/spec/schedule.hpp"

namespace muonbench {

/// Reads one `a, b, c` a step from JSON, from a Python literal, or from a table as a spreadsheet or
/// a paper has it. `text` is plain (see text_file.hpp). Messages start with `origin` and the line.
Schedule parse_coefficients(std::string_view text, const std::string& origin);

}  // namespace muonbench
