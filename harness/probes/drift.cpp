#include <cmath>
#include <numeric>

#include <fmt/core.h>

#include "harness/probes/twins.hpp"

// State that is packed into 8 bits, or rounded at random, has no bound for each element. What
// training feels can still be judged, over hundreds of steps and thousands of elements.

namespace muonbench {
namespace {

using Fields = Training::Fields;
using MaybeFault = std::optional<TwinJudge::Fault>;

// Libraries keep the state of tensors under 4,096 elements in fp32.
const std::vector<Index> drift_shape{64, 128};
constexpr int drift_steps = 200;
constexpr double drift_rate = 0x1p-9;
const Fields short_memory{{"betas", {0.5, 0.875}}};  // which even moments in bf16 can follow

// Of every `stride`th element, from `first` on.
std::vector<double> moves_of(const Trained::Tensor& tensor, std::size_t first = 0,
                             std::size_t stride = 1) {
  std::vector<double> moves;
  for (std::size_t i = first; i < tensor.end.size(); i += stride)
    moves.push_back(static_cast<double>(tensor.end[i]) - tensor.start[i]);
  return moves;
}

double mean_product(const std::vector<double>& a, const std::vector<double>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0) / static_cast<double>(a.size());
}

double rms_gap(const std::vector<double>& a, const std::vector<double>& b) {
  const double squares = mean_product(a, a) - 2 * mean_product(a, b) + mean_product(b, b);
  return std::sqrt(std::abs(squares));
}

double slope_of(const Trained& run, const Trained& exact) {
  const auto theirs = moves_of(exact.tensors[0]);
  return mean_product(moves_of(run.tensors[0]), theirs) / mean_product(theirs, theirs);
}

class Drift {
 public:
  explicit Drift(TwinJudge& judge)
      : judge_(judge),
        survey_(judge.trainee().survey()),
        kernel_(judge.description().kernels.front()) {}

  void update(const std::string& dtype) {
    // With a steady part, the moves add up as they do in training.
    const Fields steady{
        {"gradient", fmt::format("{} + draw(shape, 0, 99)", Training::random_gradient)}};
    Twin twin = against_exact("update-" + dtype, {{0}, drift_shape, dtype}, 0.125);
    for (Training* one : {&twin.run, &twin.other}) one->steps(1, drift_steps, steady);
    judge_.judge(twin, [&](const Trained& run, const Trained& exact) {
      const auto ours = moves_of(run.tensors[0]);
      const auto theirs = moves_of(exact.tensors[0]);
      const double size = mean_product(theirs, theirs);
      const double slope = slope_of(run, exact);
      judge_.result().note(fmt::format(
          "with {} parameters the update has {:.1f} effective bits, and keeps {:.1f}% of its size",
          dtype, -std::log2(rms_gap(ours, theirs) / std::sqrt(size)), 100 * slope));
      // Rounding to nearest in 16 bits is the arithmetic that the user chose.
      const bool must_keep_all = run.has_packed_state() && dtype == "fp32";
      return slope_fault(slope, must_keep_all ? 0.9 : 0, 1.1, "the update");
    });
  }

  void zero_gradients() {
    const Fields every_other{
        {"gradient", fmt::format("({} + 0.5) * (np.arange(128) % 2)", Training::random_gradient)}};
    Twin twin = against_exact("zero-gradients", {{0}, drift_shape}, 0.125);
    for (Training* one : {&twin.run, &twin.other}) one->steps(1, drift_steps, every_other);
    judge_.judge(twin, [&](const Trained& run, const Trained& exact) -> MaybeFault {
      const double gap = rms_gap(moves_of(run.tensors[0], 0, 2), moves_of(exact.tensors[0], 0, 2));
      const auto all = moves_of(exact.tensors[0]);
      const double allowed = 0.02 * std::sqrt(mean_product(all, all));
      if (gap <= allowed) return std::nullopt;
      return {{fmt::format("weights whose gradient is always zero drift by {:.3g}", gap),
               fmt::format("gap = np.sqrt(((run()[0] - other()[0])[:, ::2] ** 2).mean())\n"
                           "assert gap <= {:.3g}, f'they drift by {{gap}}'",
                           allowed)}};
    });
  }

  // Evenly spaced levels round a small second moment to 0, and the update is then divided by that.
  void unequal_gradients() {
    const Fields unequal{{"gradient", fmt::format("({} + 1) / 32.0 ** (np.arange(128) % 2)",
                                                  Training::random_gradient)}};
    Twin twin = against_exact("unequal-gradients", {{0}, drift_shape}, 0);
    for (Training* one : {&twin.run, &twin.other}) one->steps(1, drift_steps, unequal);
    judge_.judge(twin, [&](const Trained& run, const Trained& exact) {
      return slope_fault(slope_of(run, exact), 0, 2, "beside large gradients, the update");
    });
  }

  // The rate is 0 until the second moment has had time to forget the large gradients.
  void fading() {
    Twin twin = against_exact("fading", {{0}, drift_shape}, 0, short_memory);
    const Fields small{{"gradient", fmt::format("({} + 2) / 64", Training::random_gradient)}};
    for (Training* one : {&twin.run, &twin.other}) {
      one->add("set_rate", {{"rate", 0.0}}).steps(1, 20).steps(21, 150, small);
      one->add("set_rate", {{"rate", drift_rate}}).steps(151, drift_steps, small);
    }
    judge_.judge(twin, [&](const Trained& run, const Trained& exact) {
      return slope_fault(slope_of(run, exact), 0.5, 2, "after the gradients shrink, the update");
    });
  }

  // Each update is under half a spacing, so rounding to nearest loses all of them. A class that
  // moves at all must keep them whole. Equal weights stay equal, unless they are rounded at random.
  void rounding() {
    constexpr double start = 1.875;
    constexpr double spacing = 0x1p-7;  // of bf16 from 1 to 2
    Twin twin = against_exact("rounding", {{0, 1}, drift_shape, "bf16", "dense", start}, 0.125,
                              short_memory);
    const Fields constant{{"gradient", "np.full(shape, 0.0625)"}};
    for (Training* one : {&twin.run, &twin.other}) one->steps(1, drift_steps, constant);
    judge_.judge(twin, [&](const Trained& run, const Trained& exact) -> MaybeFault {
      const std::vector<double> moves = moves_of(run.tensors[0]);
      const double mean = mean_product(moves, std::vector(moves.size(), 1.0));
      const double spread = rms_gap(moves, std::vector(moves.size(), mean));
      const double slope = slope_of(run, exact);
      const std::string from = fmt::format("{}", start);
      if (std::ranges::min(moves) == std::ranges::max(moves))
        return mean == 0 ? std::nullopt : slope_fault(slope, 0.95, 1.05, "a small update", from);
      if (run.tensors[0].end == run.tensors[1].end) {
        return {{"it rounds at random, with the same noise for every tensor",
                 "assert (run()[0] != run()[1]).any(), 'both were rounded alike'"}};
      }
      // A step may round twice, for the decay and for the update, by half a spacing RMS at most.
      const double allowed = 2 * spacing * std::sqrt(drift_steps / 2.0);
      if (spread > allowed) {
        return {{"it rounds at random, and its errors add up as if each step had the same noise",
                 fmt::format("spread = run()[0].std()\nassert spread <= {:.3g}, spread", allowed)}};
      }
      return slope_fault(slope, 0.95, 1.05, "it rounds at random, and the mean update", from);
    });
  }

 private:
  // The exact run is PyTorch's own class in fp64.
  [[nodiscard]] Twin against_exact(std::string name, const Tensors& tensors, double decay,
                                   Fields arguments = Fields::object()) const {
    const Fields& values = survey_.at("arguments");
    const std::string decay_name = survey_.at("decay");
    Fields stock = arguments;
    for (const char* setting : {"betas", "eps"}) {
      if (values.contains(setting)) stock.emplace(setting, values.at(setting));
    }
    stock["lr"] = arguments[survey_.at("rate").get<std::string>()] = drift_rate;
    // Adam's decay would be a gradient for the weights that are to have none.
    stock["weight_decay"] = decay_name.empty() || kernel_ == "adam" ? 0 : decay;
    if (!decay_name.empty()) arguments[decay_name] = stock["weight_decay"];
    Tensors wide = tensors;
    wide.dtype = "fp64";
    Twin twin{std::move(name), "the exact run", Training{{tensors}}.build(arguments),
              Training{{wide}}.build(stock)};
    twin.other.events.front()["stock"] = "torch.optim.AdamW";
    return twin;
  }

  static MaybeFault slope_fault(double slope, double least, double most, const char* what,
                                const std::string& start = "0.1 * draw((64, 128), 0, 0)") {
    if (slope >= least && slope <= most) return std::nullopt;
    return {{fmt::format("{} is {:.3g} times the exact one", what, slope),
             fmt::format("start = {}\n"
                         "moves, exact = run()[0] - start, other()[0] - start\n"
                         "slope = (moves * exact).sum() / (exact * exact).sum()\n"
                         "assert {} <= slope <= {}, slope",
                         start, least, most)}};
  }

  TwinJudge& judge_;
  const Fields& survey_;
  std::string kernel_;
};

}  // namespace

void judge_drift(TwinJudge& judge, const std::vector<std::string>& dtypes) {
  const Fields& survey = judge.trainee().survey();
  if (survey.at("rate").get<std::string>().empty() || !survey.at("arguments").contains("betas"))
    return judge.result().remark("the optimizer has no arguments for --lr and `betas`");
  Drift drift(judge);
  const bool is_packed = judge.description().has_packed_state;
  if (is_packed) {
    drift.update("fp32");
    drift.zero_gradients();
    drift.unequal_gradients();
    drift.fading();
  }
  if (is_among(dtypes, "bf16")) {
    drift.update("bf16");
    drift.rounding();
  } else if (!is_packed) {
    judge.result().remark("it rounds neither its parameters nor its state");
  }
}

}  // namespace muonbench
