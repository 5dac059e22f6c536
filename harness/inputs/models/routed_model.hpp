#pragma once

#include <string>
#include <vector>

#include "muonbench/spec/shape.hpp"

namespace muonbench {

/// Tensors whose names differ only in their numbers, and that went the same way.
struct Route {
  std::string name;  ///< with * for each number that varies
  std::vector<Index> dims;
  Index count = 0;
  std::string why_not_muon;  ///< empty for Muon's
  std::string blocks{};      ///< of each, such as "3 of 768x768"; empty if it is not split
};

/// A model's parameters, parted between Muon and the fallback optimizer.
struct RoutedModel {
  std::string name;
  std::vector<Shape> matrices;  ///< Muon's, flattened and split: a batch for each shape
  std::vector<Index> others;    ///< the length of each
  std::vector<Route> routes;
  std::string
      digest{};  ///< of a file's names, sizes and blocks, since most such files have one name
  std::string rules{};  ///< all that it was made from; equal ones can share their data
  bool is_split = false;

  [[nodiscard]] Index muon_elements() const {
    Index total = 0;
    for (const Shape& shape : matrices) total += shape.elements();
    return total;
  }
  [[nodiscard]] Index elements() const {
    Index total = muon_elements();
    for (const Index length : others) total += length;
    return total;
  }
};

}  // namespace muonbench
