#pragma once

#include <optional>
#include <vector>

#include "muonbench/spec/hyperparameters.hpp"
#include "reference/random.hpp"

namespace muonbench {

/// A random reordering and change of sign of the matrices of a batch, their rows and their columns.
/// With P and Q such signed permutations, f(P G Q) = P f(G) Q for Newton-Schulz, since P G Q has
/// the singular values of G. An optimizer's step commutes with it too, if the parameters and each
/// gradient get the same one. So it makes new inputs whose right results are known.
class Variation {
 public:
  /// With `split_outputs`, the outputs of weights that are stored that way keep their order.
  Variation(const Shape& shape, reference::Random& random,
            std::optional<Weights> split_outputs = std::nullopt);

  struct Place {
    Index position;
    float sign;
  };

  /// Of the first `shape.elements()` values.
  [[nodiscard]] std::vector<float> of(const std::vector<float>& values) const;
  /// Where the element at `position` goes.
  [[nodiscard]] Place place_of(Index position) const;

 private:
  std::vector<Place> matrices_;
  std::vector<Place> rows_;
  std::vector<Place> cols_;
};

}  // namespace muonbench
