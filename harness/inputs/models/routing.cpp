#include "harness/inputs/models/routing.hpp"

#include <cmath>
#include <map>

#include <fnmatch.h>

#include "harness/inputs/tensor_file.hpp"
#include "kernels/step/blocks.hpp"
#include "kernels/support/errors.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

constexpr Index most_matrices = 10'000'000;

struct UsualFallback {
  const char* what;
  const char* patterns;
};

// Muon is for hidden layers. These are the names that common checkpoints give to the others.
constexpr std::array usual_fallbacks{
    UsualFallback{"an embedding", "*embed* *wte.* *wpe.* *shared.weight *relative_attention_bias*"},
    UsualFallback{"an output head",
                  "*lm_head.* head.* *.head.* output.weight fc.weight *classifier.* final_layer.* "
                  "score.weight qa_outputs.* cls.predictions.decoder.* cls.seq_relationship.*"},
    UsualFallback{"an input layer", "img_in.* txt_in.* time_in.* vector_in.* guidance_in.*"},
    UsualFallback{"a modulation", "*_mod.lin.* *modulation*"},
    UsualFallback{"a router", "*mlp.gate.weight *moe.gate.weight *router.*"},
    UsualFallback{"a bias", "*bias"}};

bool any_matches(const auto& patterns, const std::string& name) {
  return std::ranges::any_of(patterns,
                             [&](const auto& p) { return name_matches(std::string(p), name); });
}

std::string why_not_by_name(const std::string& name, const RoutingRules& rules) {
  if (any_matches(rules.fallback_patterns, name)) return "named by --fallback-params";
  if (!rules.muon_patterns.empty())
    return any_matches(rules.muon_patterns, name) ? "" : "not named by --muon-params";
  if (rules.layout == Layout::square) return "";
  for (const auto& [what, patterns] : usual_fallbacks) {
    if (any_matches(split(patterns, ' '), name)) return what;
  }
  return "";
}

// Its matrices, or why it has none for Muon.
std::pair<Shape, std::string> matrices_of(const ModelTensor& tensor, const RoutingRules& rules,
                                          Weights weights) {
  Shape shape = fold(tensor.dims, rules.layout, weights);
  if (rules.layout == Layout::square) {
    const auto square = fold_to_square(shape.elements(), rules.min_side);
    if (!square)
      return {shape, fmt::format("no near-square factors of at least {}", rules.min_side)};
    shape = *square;
  } else if (tensor.dims.size() < 2) {
    return {shape, "not a matrix"};
  }
  if (shape.short_side() < rules.min_side)
    return {shape, fmt::format("a side is under {}", rules.min_side)};
  return {shape, why_not_by_name(tensor.name, rules)};
}

// A batch for each shape of block. Sizes that were given as numbers cut each tensor that they fit.
std::vector<Shape> batches_of(const Model& model, const std::string& name, const Shape& shape,
                              const RoutingRules& rules) {
  TensorSplit chosen{rules.split.sizes, rules.weights_of(model)};
  const auto fits = [&] { return chosen.split.fits(as_out_in(shape, chosen.weights).rows); };
  for (const std::string_view kind : rules.split.kinds) {
    const auto described = model.splits.find({std::string(kind), name});
    if (described == model.splits.end()) continue;
    chosen = described->second;
    if (fits()) break;
    throw InputError("{}: the {} split of {}, {}, does not fit its shape of {}", model.name, kind,
                     in_quotes(name), split_text(chosen.split),
                     dims_text({shape.rows, shape.cols}));
  }
  if (!fits()) return {shape};
  return batches_of(blocks_of(shape, chosen.split, chosen.weights), shape.batch);
}

std::string blocks_text(const std::vector<Shape>& batches, const Shape& whole) {
  if (batches.front() == whole) return "";
  const auto text_of = [](const Shape& s) {
    return fmt::format("{} of {}x{}", s.batch, s.rows, s.cols);
  };
  return join(mapped(batches, text_of), " and ");
}

std::string without_numbers(const std::string& name) {
  const auto starred = [](std::string_view word) {
    return std::string(to_integer(word) ? "*" : word);
  };
  return join(mapped(split(name, '.'), starred), ".");
}

}  // namespace

bool name_matches(const std::string& pattern, const std::string& name) {
  return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

Shape fold(const std::vector<Index>& dims, Layout layout, Weights weights) {
  const Index elements = count_elements(dims);
  if (dims.size() < 2 || elements == 0) return {1, 1, elements};
  if (layout == Layout::conv || (layout != Layout::batch && dims.size() > 3)) {
    const Index outputs = weights == Weights::out_in ? dims.front() : dims.back();
    return as_out_in({1, outputs, elements / outputs}, weights);
  }
  const Index rows = dims[dims.size() - 2];
  return {elements / (rows * dims.back()), rows, dims.back()};
}

std::optional<Shape> fold_to_square(Index length, Index min_side) {
  const auto root = static_cast<Index>(std::sqrt(static_cast<double>(length)));
  for (Index offset = 0; root > 0 && offset <= root / 4; ++offset) {
    for (const Index rows : {root + offset, root - offset}) {
      if (length % rows == 0 && std::min(rows, length / rows) >= min_side)
        return Shape{1, rows, length / rows};
    }
  }
  return std::nullopt;
}

RoutedModel route(const Model& model, const RoutingRules& rules) {
  RoutedModel routed{.name = model.name};
  std::map<std::pair<Index, Index>, std::size_t> shape_places;
  std::map<std::tuple<std::string, std::vector<Index>, std::string>, std::size_t> route_places;
  std::vector<std::string> described;
  for (const ModelTensor& tensor : model.tensors) {
    const auto [shape, why_not] = matrices_of(tensor, rules, rules.weights_of(model));
    std::string blocks;
    if (why_not.empty()) {
      const std::vector<Shape> batches = batches_of(model, tensor.name, shape, rules);
      for (const auto& [count, rows, cols] : batches) {
        const auto [at, is_new] = shape_places.try_emplace({rows, cols}, routed.matrices.size());
        if (is_new) routed.matrices.push_back({0, rows, cols});
        routed.matrices[at->second].batch += count;
      }
      blocks = blocks_text(batches, shape);
      routed.is_split |= !blocks.empty();
    } else {
      routed.others.push_back(shape.elements());
    }
    described.push_back(tensor.name + " " + dims_text(tensor.dims) +
                        (blocks.empty() ? "" : " " + blocks));
    const std::string family = without_numbers(tensor.name);
    const auto [at, is_new] =
        route_places.try_emplace({family, tensor.dims, why_not + blocks}, routed.routes.size());
    if (is_new) routed.routes.push_back({tensor.name, tensor.dims, 0, why_not, blocks});
    if (++routed.routes[at->second].count == 2) routed.routes[at->second].name = family;
  }
  Index matrices = 0;
  for (const Shape& shape : routed.matrices) matrices += shape.batch;
  if (matrices > most_matrices)
    throw InputError("{} has more than {} matrices", model.name, most_matrices);
  std::ranges::sort(described);
  if (!model.files.empty()) routed.digest = short_hash(join(described, "\n"));
  routed.rules =
      fmt::format("{}\n{}\n{}\n{}\n{} {} {}", model.name, routed.digest,
                  join(rules.muon_patterns, ","), join(rules.fallback_patterns, ","),
                  rules.min_side, name_of(layout_names, rules.layout), rules.split.text());
  return routed;
}

void check_routing_patterns(const std::vector<Model>& models, const RoutingRules& rules,
                            const std::string& recipe) {
  if (models.empty()) return;
  const auto check = [&](const char* flag, const std::string& pattern) {
    for (const Model& model : models) {
      for (const ModelTensor& tensor : model.tensors) {
        if (name_matches(pattern, tensor.name)) return;
      }
    }
    const Model& model = models.front();
    throw InputError(
        "{}--{} {} matches nothing in {}, whose names are like {}; give --{} yourself, or see them "
        "with --dry-run",
        recipe.empty() ? "" : "with recipe " + recipe + ", ", flag, in_quotes(pattern), model.name,
        in_quotes(model.tensors[model.tensors.size() / 2].name), flag);
  };
  for (const std::string& pattern : rules.muon_patterns) check("muon-params", pattern);
  for (const std::string& pattern : rules.fallback_patterns) check("fallback-params", pattern);
}

}  // namespace muonbench
