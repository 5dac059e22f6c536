#include "harness/sweep/parts.hpp"

#include <numeric>

namespace muonbench {
namespace {

struct Group {
  std::vector<Shape> matrices;
  std::vector<Index> others;
};

std::vector<Group> deal(const Group& whole, Index capacity) {
  std::vector<Group> groups(1);
  Index room = capacity;
  const auto make_room = [&](Index elements) {
    if (room >= elements || room == capacity) return;
    groups.emplace_back();
    room = capacity;
  };
  for (Shape left : whole.matrices) {
    while (left.batch > 0) {
      make_room(left.matrix_elements());
      const Index count = std::clamp<Index>(room / left.matrix_elements(), 1, left.batch);
      room -= groups.back().matrices.emplace_back(Shape{count, left.rows, left.cols}).elements();
      left.batch -= count;
    }
  }
  for (Index left : whole.others) {
    while (left > 0) {
      make_room(1);
      const Index length = groups.back().others.emplace_back(std::min(left, room));
      room -= length;
      left -= length;
    }
  }
  return groups;
}

std::vector<Case> cases_of(const Case& c, const Group& group) {
  std::vector<Shape> shapes = group.matrices;
  if (!group.others.empty())
    shapes.push_back({1, 1, std::accumulate(group.others.begin(), group.others.end(), Index{0})});
  InputSource source = *c.input;
  source.model = nullptr;
  source.model_elements = c.shape().elements();
  for (const Shape& shape : shapes) source.stepped_together.push_back(shape.elements());

  std::vector<Case> parts;
  for (const Shape& shape : shapes) {
    const bool is_others = parts.size() == group.matrices.size();
    Case& part = parts.emplace_back(c);
    source.shape = shape;
    if (is_others) source.tensor_lengths = group.others;
    part.input = std::make_shared<const InputSource>(source);
    if (is_others && c.is_matrix_optimizer()) part = part.as_fallback();
  }
  return parts;
}

}  // namespace

std::vector<std::vector<Case>> groups_of(const Case& c, Index capacity) {
  const RoutedModel* model = c.input->model.get();
  if (model == nullptr) return {{c}};
  Group whole{model->matrices, model->others};
  if (!c.is_matrix_optimizer()) {
    for (const Shape& shape : std::exchange(whole.matrices, {}))
      whole.others.insert(whole.others.end(), shape.batch, shape.matrix_elements());
  }
  return mapped(deal(whole, capacity), [&](const Group& group) { return cases_of(c, group); });
}

std::vector<Case> parts_of(const Case& c) {
  return groups_of(c, std::numeric_limits<Index>::max()).front();
}

Case as_block(Case c, const Shape& shape) {
  InputSource source = *c.input;
  source.shape = shape;
  source.split = {};
  c.input = std::make_shared<const InputSource>(std::move(source));
  return c;
}

std::vector<Case> block_cases(const Case& part) {
  if (part.input->split.is_whole()) return {part};
  return mapped(batches_of(part.blocks(), part.shape().batch), std::bind_front(as_block, part));
}

Case with_shape(Case c, const Shape& shape) {
  const NewtonSchulzSpec spec = c.newton_schulz();
  c.recurrence().transpose = spec.transpose;
  c.recurrence().variant = spec.variant;
  c.partition = {};
  return as_block(std::move(c), shape);
}

}  // namespace muonbench
