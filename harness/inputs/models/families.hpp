#pragma once

#include <span>

#include "harness/inputs/models/config.hpp"

namespace muonbench::hugging_face {

/// One `model_type`.
struct Family {
  std::string_view name;
  void (*describe)(const Config& config, const Module& root);
  const char* defaults = "{}";  ///< as in Config
  const char* aliases = "{}";
};

/// GPT-2, and the models that are laid out like Llama.
std::span<const Family> decoder_families();
/// BERT and ViT.
std::span<const Family> encoder_families();

/// The image encoder of Gemma 3. Returns its width.
Index describe_siglip(const nlohmann::json& values, const Module& tower);

}  // namespace muonbench::hugging_face
