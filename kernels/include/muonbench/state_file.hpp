#pragma once

#include <filesystem>

#include "muonbench/spec/optimizer_state.hpp"

// This header is installed: what it declares never changes, and its files open in every later
// release.

namespace muonbench {

/// Writes a safetensors file. Where that fails it throws, and an older file stays as it was.
void save_state(const std::filesystem::path& path, const OptimizerState& state);

/// Throws std::runtime_error, with the cause, for a file that is damaged or holds something else.
OptimizerState load_state(const std::filesystem::path& path);

}  // namespace muonbench
