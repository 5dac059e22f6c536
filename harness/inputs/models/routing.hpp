#pragma once

#include <array>
#include <optional>

#include "harness/inputs/models/model.hpp"
#include "harness/inputs/models/routed_model.hpp"
#include "harness/inputs/models/split_text.hpp"
#include "kernels/support/names.hpp"

namespace muonbench {

/// What a tensor of three or more dimensions is. `square` forgets the shape of any.
enum class Layout : std::uint8_t { automatic, batch, conv, square };
inline constexpr auto layout_names = std::to_array<Named<Layout>>({{"auto", Layout::automatic},
                                                                   {"batch", Layout::batch},
                                                                   {"conv", Layout::conv},
                                                                   {"square", Layout::square}});

/// Which tensors are a matrix optimizer's, and as what matrices.
struct RoutingRules {
  Layout layout = Layout::automatic;
  Index min_side = 2;
  std::vector<std::string> muon_patterns{};
  std::vector<std::string> fallback_patterns{};
  SplitChoice split{};
  Weights weights = Weights::out_in;

  /// `weights` says how tensors are stored, which a description does not depend on.
  [[nodiscard]] Weights weights_of(const Model& model) const {
    return model.is_checkpoint ? weights : Weights::out_in;
  }
};

/// Whether a shell pattern, or the very name, is `name`.
bool name_matches(const std::string& pattern, const std::string& name);

/// A tensor as matrices. Three dimensions are a stack of them, and more are a convolution,
/// flattened to out x rest, or rest x out. Fewer than two are one row.
Shape fold(const std::vector<Index>& dims, Layout layout, Weights weights = Weights::out_in);

/// The factors of `length` nearest to its root, within a quarter of that root, if it has any of
/// at least `min_side`.
std::optional<Shape> fold_to_square(Index length, Index min_side);

RoutedModel route(const Model& model, const RoutingRules& rules);

/// Refuses a pattern that matches nothing in any of the models.
void check_routing_patterns(const std::vector<Model>& models, const RoutingRules& rules,
                            const std::string& recipe);

}  // namespace muonbench
