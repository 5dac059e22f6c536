#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "muonbench/spec/shape.hpp"
#include "reference/random.hpp"

namespace muonbench {

struct Generator {
  std::string_view name;
  std::string_view example;  ///< of its parameter; empty if it takes none
  bool whole_parameter = false;
  std::string_view summary;
  /// Independent entries have `draw`; a matrix with a set spectrum has `build`.
  double (*draw)(reference::Random& random) = nullptr;
  std::vector<double> (*build)(Index rows, Index cols, double parameter,
                               reference::Random& random) = nullptr;
  /// Multiplies the drawn entry at `index`. `step` counts an optimizer's gradients from 1.
  double (*weight)(const Shape& shape, Index index, double parameter, double step) = nullptr;
};

std::span<const Generator> generators();

/// A generator with its parameter, as in `cond:1e4`.
struct Distribution {
  const Generator* generator = &generators().front();
  double parameter = 0;

  /// Empty if the text names no generator, and so may be a file.
  static std::optional<Distribution> parse(std::string_view text);
  [[nodiscard]] std::string name() const;
  /// The same arguments give the same values, whatever the number of threads.
  [[nodiscard]] std::vector<float> generate(const Shape& shape, std::uint64_t seed,
                                            std::uint64_t stream = 0) const;
};

}  // namespace muonbench
