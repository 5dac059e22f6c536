#pragma once

#include "harness/inputs/models/model.hpp"

namespace muonbench {

/// Adds the parameters in the headers of safetensors files, and a note on what else they hold.
void read_checkpoint(const std::vector<std::filesystem::path>& shards, Model& model);

/// Given a config.json, adds the tensors of that architecture to `model`. Given the index of a
/// sharded checkpoint, gives the names of the shards.
std::vector<std::string> read_hugging_face_json(const std::filesystem::path& path, Model& model);

}  // namespace muonbench
