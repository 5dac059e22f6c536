#include "harness/subjects/variation.hpp"

#include <utility>

namespace muonbench {
namespace {

// A very long side is only rotated, because a shuffle of it would miss the cache at each element.
std::vector<Variation::Place> random_places(Index length, reference::Random& random) {
  constexpr Index longest_shuffled = 1 << 16;
  std::vector<Variation::Place> places(length);
  Index next = random.below(length);
  for (Variation::Place& place : places) {
    place = {next, static_cast<float>(random.bits() & 2U) - 1};
    next = next + 1 == length ? 0 : next + 1;
  }
  for (Index i = length - 1; i > 0 && length <= longest_shuffled; --i)
    std::swap(places[i], places[random.below(i + 1)]);
  return places;
}

}  // namespace

Variation::Variation(const Shape& shape, reference::Random& random,
                     std::optional<Weights> split_outputs)
    : matrices_(random_places(shape.batch, random)),
      rows_(random_places(shape.rows, random)),
      cols_(random_places(shape.cols, random)) {
  if (!split_outputs) return;
  for (Index i = 0; Place& place : *split_outputs == Weights::out_in ? rows_ : cols_)
    place.position = i++;
}

std::vector<float> Variation::of(const std::vector<float>& values) const {
  std::vector<float> varied(matrices_.size() * rows_.size() * cols_.size());
  const float* from = values.data();
  for (const Place& matrix : matrices_) {
    for (const Place& row : rows_) {
      float* to = &varied[(matrix.position * std::ssize(rows_) + row.position) * std::ssize(cols_)];
      const float sign = matrix.sign * row.sign;
      for (const Place& col : cols_) to[col.position] = sign * col.sign * *from++;
    }
  }
  return varied;
}

Variation::Place Variation::place_of(Index position) const {
  const Index line = position / std::ssize(cols_);
  const Place& matrix = matrices_[line / std::ssize(rows_)];
  const Place& row = rows_[line % std::ssize(rows_)];
  const Place& col = cols_[position % std::ssize(cols_)];
  return {(matrix.position * std::ssize(rows_) + row.position) * std::ssize(cols_) + col.position,
          matrix.sign * row.sign * col.sign};
}

}  // namespace muonbench
