#pragma once

#include <functional>
#include <map>

#include "harness/sweep/case.hpp"
#include "reference/expected_error.hpp"

namespace muonbench::coeffs {

using reference::Arithmetic;

/// Hears of each piece of a long job before it starts.
using Observer = std::function<void(std::size_t done, std::size_t total, const std::string& piece)>;

struct SampledMatrix {
  std::shared_ptr<const InputSource> source;
  Index position = 0;       ///< in the source's batch
  bool is_checked = false;  ///< the finalists run on it
  std::string kind{};       ///< of layer: its name with * for each index, or else its shape
  Index rank = 0;
  Index values_cut = 0;  ///< left out of the rank only because its file has 16 bits
  bool eps_won = false;  ///< eps, and not its norm, set its scale
  std::map<Norm, reference::Spectrum> spectra{};

  [[nodiscard]] Shape shape() const { return {1, source->shape.rows, source->shape.cols}; }
  [[nodiscard]] std::string name() const;
  [[nodiscard]] std::vector<float> read() const;
};

/// Some of an input's matrices, which stand for all of them.
struct Sample {
  std::vector<SampledMatrix> matrices;
  std::vector<Shape> population;   ///< of every tensor that could be used
  std::vector<std::string> notes;  ///< for the user, as on what was left out

  [[nodiscard]] Index total() const;
  [[nodiscard]] Index checked() const;
  /// In the order of `matrices`.
  [[nodiscard]] std::vector<std::string> kinds() const;
  /// Of all singular values; see SampledMatrix::values_cut.
  [[nodiscard]] double share_cut() const;
  [[nodiscard]] double largest_value(Norm norm) const;
};

struct SampleSize {
  Index matrices = 32;
  std::optional<Index> checked{};  ///< if empty, as many as a fixed amount of arithmetic allows
};

/// Spreads the sample evenly over shapes, kinds of tensor and depth. It holds one matrix at a time,
/// and keeps only singular values. `cases` has one case for each input; `norms` are those wanted.
Sample take_sample(const std::vector<Case>& cases, const std::vector<Norm>& norms, SampleSize size,
                   const Observer& observer);

}  // namespace muonbench::coeffs
