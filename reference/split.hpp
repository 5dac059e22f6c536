#pragma once

#include <span>
#include <vector>

#include "muonbench/spec/hyperparameters.hpp"
#include "muonbench/spec/split.hpp"

namespace muonbench::reference {

/// One block of a matrix, as a list of its outputs.
struct OutputSet {
  Shape whole;
  Weights weights;
  std::vector<Index> numbers{};

  [[nodiscard]] Shape shape() const {
    return as_out_in({1, std::ssize(numbers), as_out_in(whole, weights).cols}, weights);
  }
  /// The block's entries, from those of the matrix.
  [[nodiscard]] std::vector<float> of(std::span<const float> matrix) const;
};

std::vector<OutputSet> split_outputs(const Shape& whole, const Split& split, Weights weights);

}  // namespace muonbench::reference
