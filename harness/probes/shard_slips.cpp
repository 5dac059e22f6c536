#include <cmath>
#include <numeric>

#include <fmt/core.h>

#include "harness/probes/twins.hpp"
#include "kernels/support/text.hpp"

// What a class does wrong on several ranks, once it is known to differ from one process. A guess
// here changes no verdict, so its thresholds are only those at which the words are apt.

namespace muonbench {
namespace {

using Move = std::vector<double>;

/// One kind of tensor, stepped once on the ranks and once alone.
class ShardStudy {
 public:
  ShardStudy(Trainee& trainee, const Training& training, const Tensors& kind)
      : trainee_(trainee),
        training_(training),
        shape_(kind.shape),
        ids_(kind.ids),
        axis_(training.layout.placement == RankLayout::Placement::columns ? 1 : 0),
        shards_(training.layout.shards()),
        height_(ceil_div(shape_.at(axis_), shards_)) {}

  std::string slip() {
    const Move ours = move_of(training_);
    const Move right = move_of(training_.on({}));
    const double gap = distance(ours, right, everywhere);
    if (!(gap > 0.03)) return "";
    if (dot(ours, ours, everywhere) == 0) return "a tensor is left out: it does not move on rank 0";
    if (shards_ > 1 && ignores_other_shards("(-1) ** np.indices(shape).sum(0)"))
      return "each shard is orthogonalised alone: its update ignores the other shards' gradients";

    // The factor for each shard that brings the right update nearest to this one.
    std::vector<double> factors;
    Move fitted = right;
    for (Index shard = 0; shard * height_ < shape_[axis_]; ++shard) {
      const auto is_in = [&](Index i) { return shard_of(i) == shard; };
      const double factor =
          factors.emplace_back(dot(ours, right, is_in) / dot(right, right, is_in));
      for (Index i = 0; i < std::ssize(fitted); ++i) fitted[i] *= is_in(i) ? factor : 1;
    }
    if (distance(ours, fitted, everywhere) < gap / 2) return factors_text(factors, gap);
    if (shards_ > 1 && ignores_other_shards("30"))
      return "a norm or a mean is taken over each shard alone, and not over the whole tensor";
    return "";
  }

 private:
  static bool everywhere(Index /*i*/) { return true; }

  static double dot(const Move& a, const Move& b, const std::function<bool(Index)>& counts) {
    double sum = 0;
    for (Index i = 0; i < std::ssize(a); ++i) sum += counts(i) ? a[i] * b[i] : 0;
    return sum;
  }

  // Relative to `b`.
  static double distance(Move a, const Move& b, const std::function<bool(Index)>& counts) {
    std::ranges::transform(a, b, a.begin(), std::minus());
    return std::sqrt(dot(a, a, counts) / dot(b, b, counts));
  }

  [[nodiscard]] Index shard_of(Index element) const {
    const Index inner =
        std::reduce(shape_.begin() + axis_ + 1, shape_.end(), Index{1}, std::multiplies());
    return element / inner % shape_[axis_] / height_;
  }

  // Of all the tensors of this kind, one after the other.
  Move move_of(const Training& training) {
    Move move;
    for (const Trained::Tensor& tensor : trainee_.play(training, ids_).tensors)
      std::ranges::transform(tensor.end, tensor.start, std::back_inserter(move),
                             std::minus<double>());
    return move;
  }

  // Whether the first shard stays as it is, on the ranks only, when the gradients of the others are
  // multiplied by `factor`. Signs leave every norm as it was, so only products of rows feel them.
  bool ignores_other_shards(const char* factor) {
    Training changed = training_.with_only(ids_).value_or(training_);
    const Training usual = changed;
    for (Training::Fields& event : changed.events) {
      if (!event.contains("gradient")) continue;
      event["gradient"] = fmt::format("({}) * np.where(np.indices(shape)[{}] < {}, 1, {})",
                                      event["gradient"].get<std::string>(), axis_, height_, factor);
    }
    const auto is_first = [&](Index i) { return shard_of(i) == 0; };
    const double alone = distance(move_of(changed.on({})), move_of(usual.on({})), is_first);
    return alone > 0.03 && distance(move_of(changed), move_of(usual), is_first) < alone / 10;
  }

  [[nodiscard]] std::string factors_text(const std::vector<double>& factors, double gap) const {
    const auto [least, most] = std::ranges::minmax(factors);
    if (most - least > gap / 2) {
      return fmt::format(
          "each shard is scaled by itself, as by a norm or a shape of that shard alone: their "
          "updates are {:.2f} to {:.2f} times the right ones",
          least, most);
    }
    const double factor = (least + most) / 2;
    const auto side = static_cast<double>(shape_[axis_]);
    const auto is_power_of = [&](double ratio) {
      return std::ranges::any_of(std::array{-1.0, -0.5, 0.5, 1.0}, [&](double power) {
        return std::abs(std::pow(ratio, power) - factor) < std::abs(factor - 1) / 4;
      });
    };
    std::string size = fmt::format("the update is {:.2f} times the right one", factor);
    if (shards_ > 1 && is_power_of(static_cast<double>(height_ * shards_) / side))
      return "the scale is taken from the padded shape: " + size;
    if (shards_ > 1 && is_power_of(static_cast<double>(height_) / side))
      return "the scale is taken from a shard's shape or norm, or the ranks are miscounted: " +
             size;
    if (is_power_of(training_.layout.ranks))
      return "a sum over the ranks is taken for a mean, or a mean for a sum: " + size;
    return size;
  }

  Trainee& trainee_;
  const Training& training_;
  std::vector<Index> shape_;
  Ids ids_;
  int axis_;
  Index shards_;
  Index height_;  ///< of a full shard
};

}  // namespace

std::string shard_slip(Trainee& trainee, const Training& training) {
  // The factors of later steps would blur those of the first.
  Training first = training.with_fewer_steps(1, 1);
  std::erase_if(first.events,
                [](const Training::Fields& event) { return event.value("first", 1) > 1; });
  try {
    for (const Tensors& kind : first.tensors) {
      if (kind.shape.size() == 1 && first.layout.placement == RankLayout::Placement::columns)
        continue;
      if (std::string slip = ShardStudy(trainee, first, kind).slip(); !slip.empty()) return slip;
    }
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): it has failed already
  }
  return "";
}

}  // namespace muonbench
