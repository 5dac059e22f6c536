#pragma once

#include <string>

namespace muonbench {

/// A valid JSON object as it is, and else strict JSON from one as people paste it: under a title,
/// with comments, trailing commas, or Python's quotes, brackets and words. Line numbers stay as
/// they were.
std::string strict_json(std::string_view pasted);

}  // namespace muonbench
