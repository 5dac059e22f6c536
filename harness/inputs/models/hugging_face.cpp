#include "harness/inputs/models/hugging_face.hpp"

#include <set>

#include <nlohmann/json.hpp>

#include "harness/support/loose_json.hpp"
#include "harness/support/text_file.hpp"
#include "kernels/support/errors.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

using nlohmann::json;

class Config {
 public:
  explicit Config(const json& values) : values_(&values) {}

  [[nodiscard]] Index size(const char* key, std::optional<Index> usual = std::nullopt) const {
    constexpr Index largest = 1 << 24;
    const json value = values_->value(key, json());
    if (value.is_null() && usual) return *usual;
    if (value.is_null()) throw InputError("it has no '{}'", key);
    if (!value.is_number_integer() || value < 1 || value > largest)
      throw InputError("'{}' must be a whole number from 1 to {}", key, largest);
    return value;
  }
  [[nodiscard]] bool flag(const char* key, bool usual) const {
    const json value = values_->value(key, json());
    if (!value.is_null() && !value.is_boolean())
      throw InputError("'{}' must be true or false", key);
    return value.is_null() ? usual : value.get<bool>();
  }

 private:
  const json* values_;
};

void add_linear(Model& model, const std::string& name, Index out, Index in, bool has_bias) {
  model.add(name + ".weight", {out, in});
  if (has_bias) model.add(name + ".bias", {out});
}

void describe_gpt2(const Config& config, Model& model) {
  const Index width = config.size("n_embd");
  const Index inner = config.size("n_inner", 4 * width);
  const std::string layer = fmt::format("h.{{0..{}}}.", config.size("n_layer") - 1);
  model.add("wte.weight", {config.size("vocab_size"), width});
  model.add("wpe.weight", {config.size("n_positions", 1024), width});
  add_linear(model, layer + "attn.c_attn", 3 * width, width, true);
  add_linear(model, layer + "attn.c_proj", width, width, true);
  add_linear(model, layer + "mlp.c_fc", inner, width, true);
  add_linear(model, layer + "mlp.c_proj", width, inner, true);
  model.add(layer + "ln_{1,2}.{weight,bias}", {width});
  model.add("ln_f.{weight,bias}", {width});
  if (!config.flag("tie_word_embeddings", true))
    model.add("lm_head.weight", {config.size("vocab_size"), width});
}

// Mistral is Llama here. Qwen2 adds biases to q, k and v, and Qwen3 norms to q and k.
void describe_llama_like(const Config& config, const std::string& family, Model& model) {
  const Index width = config.size("hidden_size");
  const Index inner = config.size("intermediate_size");
  const Index heads = config.size("num_attention_heads");
  const Index head =
      config.size("head_dim", family == "qwen3" ? 128 : std::max<Index>(1, width / heads));
  const Index shared_heads = config.size("num_key_value_heads", heads);
  const bool attention_bias = config.flag("attention_bias", false);
  const bool input_bias = attention_bias || family == "qwen2";
  const bool mlp_bias = config.flag("mlp_bias", false);
  const std::string layer =
      fmt::format("model.layers.{{0..{}}}.", config.size("num_hidden_layers") - 1);

  model.add("model.embed_tokens.weight", {config.size("vocab_size"), width});
  add_linear(model, layer + "self_attn.q_proj", heads * head, width, input_bias);
  add_linear(model, layer + "self_attn.{k,v}_proj", shared_heads * head, width, input_bias);
  add_linear(model, layer + "self_attn.o_proj", width, heads * head, attention_bias);
  if (family == "qwen3") model.add(layer + "self_attn.{q,k}_norm.weight", {head});
  add_linear(model, layer + "mlp.{gate,up}_proj", inner, width, mlp_bias);
  add_linear(model, layer + "mlp.down_proj", width, inner, mlp_bias);
  model.add(layer + "{input,post_attention}_layernorm.weight", {width});
  model.add("model.norm.weight", {width});
  if (!config.flag("tie_word_embeddings", false))
    model.add("lm_head.weight", {config.size("vocab_size"), width});
}

void describe(const json& config, Model& model) {
  const json type = config.value("model_type", json());
  if (!type.is_string())
    throw InputError(
        "it has no 'model_type', as a config.json does, and no 'weight_map', as an index does");
  const auto family = type.get<std::string>();
  if (family == "gpt2") return describe_gpt2(Config(config), model);
  if (family == "llama" || family == "mistral" || family == "qwen2" || family == "qwen3")
    return describe_llama_like(Config(config), family, model);
  throw InputError(
      "model_type {} is not one of gpt2, llama, mistral, qwen2 and qwen3; pass the checkpoint's "
      ".safetensors file or its index, of which only the headers are read",
      in_quotes(family));
}

json parse(const std::string& text) {
  try {
    return json::parse(text);
  } catch (const json::parse_error& error) {
    const auto before = std::string_view(text).substr(0, error.byte - 1);
    throw InputError("line {} is not valid JSON", 1 + std::ranges::count(before, '\n'));
  } catch (const json::out_of_range&) {
    throw InputError("a number in it is too large");
  }
}

std::vector<std::string> shards_in(const json& weight_map) {
  std::set<std::string> shards;
  for (const json& shard : weight_map) {
    if (!shard.is_string())
      throw InputError("'weight_map' must give a file's name for each tensor");
    shards.insert(shard.get<std::string>());
  }
  return {shards.begin(), shards.end()};
}

}  // namespace

std::vector<std::string> read_hugging_face_json(const std::filesystem::path& path, Model& model) {
  // An index has a line for each tensor, and those of the largest models are about 10 MB.
  const bool is_index = path.filename().string().find("index") != std::string::npos;
  const std::string text = read_text_file(path, is_index ? 32 : 1);
  return in_context(path.string(), [&]() -> std::vector<std::string> {
    const json document = parse(strict_json(text));
    if (document.contains("weight_map")) return shards_in(document["weight_map"]);
    describe(document, model);
    return {};
  });
}

}  // namespace muonbench
