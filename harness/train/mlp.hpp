#pragma once

#include "harness/inputs/models/model.hpp"
#include "harness/train/dataset.hpp"

namespace muonbench::train {

struct Fit {
  double loss = 0;  ///< the mean cross-entropy
  double accuracy = 0;
};

/// An input layer, two square hidden layers and a head, with ReLU between them. Its parameters are
/// one fp32 array, and its arithmetic is fp64, so that the only rounding is the optimizer's.
class Mlp {
 public:
  Mlp(Index features, Index width, Index classes);

  /// The tensors, in the order of the array.
  [[nodiscard]] const Model& model() const { return model_; }
  [[nodiscard]] Index parameter_count() const { return offsets_.back(); }
  [[nodiscard]] Index offset(std::size_t tensor) const { return offsets_[tensor]; }
  [[nodiscard]] std::vector<float> initial_parameters(std::uint64_t seed) const;

  /// Also writes the loss's gradient, if there is a place for it.
  Fit evaluate(std::span<const float> parameters, const Examples& examples,
               std::span<float> gradient = {}) const;

 private:
  Model model_{.name = "the MLP"};  ///< each layer's weight, and then its bias
  std::vector<Index> offsets_{0};
};

}  // namespace muonbench::train
