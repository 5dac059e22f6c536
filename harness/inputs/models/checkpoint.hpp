#pragma once

#include "harness/inputs/models/model.hpp"

namespace muonbench {

/// Adds the parameters in the headers of safetensors files, and a note on what else they hold.
void read_checkpoint(const std::vector<std::filesystem::path>& shards, Model& model);

}  // namespace muonbench
