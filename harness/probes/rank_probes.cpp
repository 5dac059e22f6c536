#include <bit>
#include <numeric>

#include <fmt/core.h>

#include "harness/probes/twins.hpp"
#include "harness/support/format.hpp"
#include "kernels/support/errors.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

using nlohmann::json;
using Place = RankLayout::Placement;

constexpr int rank_steps = 3;
// Ranks may exchange their parts, or sum partial products, in bf16.
constexpr double exchange_roundoff = 0x1p-8;

/// Makes the tensors of one scenario, with sizes that are hard for a layout.
class Cutter {
 public:
  /// `dimensions` are those of the tensors that the class takes.
  Cutter(const RankLayout& layout, std::set<std::size_t> dimensions, std::string dtype)
      : is_by_columns_(layout.placement == Place::columns),
        dimensions_(std::move(dimensions)),
        dtype_(std::move(dtype)) {}

  /// The first of `shape` is the side that is cut.
  Cutter& add(int count, std::vector<Index> shape, const std::string& dtype = "") {
    if (count == 0 || !dimensions_.contains(shape.size())) return *this;
    if (is_by_columns_ && shape.size() > 1) std::swap(shape[0], shape[1]);
    Ids ids(count);
    std::iota(ids.begin(), ids.end(), ids_of(tensors_).size());
    Tensors& added = tensors_.emplace_back(Tensors{ids, shape, dtype.empty() ? dtype_ : dtype});
    // In 16 bits, the rounding of weights of the usual size would be as large as a few updates.
    if (added.dtype != "fp32") added.value = 0x1p-10;
    return *this;
  }
  [[nodiscard]] Training built(const json& arguments = json::object()) const {
    return Training{tensors_}.build(arguments);
  }
  [[nodiscard]] Training stepped(const std::string& gradient = Training::random_gradient) const {
    return built().steps(1, rank_steps, {{"gradient", gradient}});
  }

 private:
  bool is_by_columns_;
  std::set<std::size_t> dimensions_;
  std::string dtype_;
  std::vector<Tensors> tensors_;
};

// A class may cut replicated tensors up by itself, as ZeRO does.
Index pieces_of(const RankLayout& layout) {
  return std::max(2, layout.placement == Place::replicated ? layout.ranks : layout.shards());
}

// Random, times `factor`: a NumPy array for the side that is cut, in which <n> is its length.
std::string gradient_times(const std::string& factor, const RankLayout& layout) {
  const std::string random = Training::random_gradient;
  if (layout.placement == Place::columns)
    return fmt::format("{} * {}", random, replace_all(factor, "<n>", "shape[-1]"));
  return fmt::format("({}.T * {}).T", random, replace_all(factor, "<n>", "shape[0]"));
}

std::string name_on(const std::string& name, const RankLayout& layout) {
  return fmt::format("{}/placement={}/ranks={}", name, layout.placement_name(), layout.ranks);
}

Twin against_one_process(const std::string& name, const Training& training,
                         const RankLayout& layout, Use use = Use::legal) {
  return {.name = name_on(name, layout),
          .against = "one process",
          .run = training.on(layout),
          .other = training,
          .least_nudge = exchange_roundoff,
          .use = use};
}

std::optional<TwinJudge::Fault> unequal_replicas(const Trained& run, const Trained& /*other*/) {
  for (const Trained::Tensor& tensor : run.tensors) {
    for (int rank = 1; const std::vector<float>& copy : tensor.on_other_ranks) {
      std::size_t differing = 0;
      for (std::size_t i = 0; i < copy.size(); ++i)
        differing +=
            std::bit_cast<std::uint32_t>(copy[i]) != std::bit_cast<std::uint32_t>(tensor.end[i]);
      if (differing > 0) {
        return {{fmt::format("tensor {} on rank {} differs from its copy on rank 0 in {} of {}",
                             tensor.id, rank, differing, counted(copy.size(), "element")),
                 fmt::format("assert run()[{0}].tobytes() == run_on_rank_{1}()[{0}].tobytes(), "
                             "'the replicas differ'",
                             tensor.id, rank),
                 false}};
      }
      ++rank;
    }
  }
  return std::nullopt;
}

// The next count that was asked for. If there is only one, it is a small one.
RankLayout resumed_layout(const RankLayout& layout, const std::vector<int>& counts) {
  const auto later = std::ranges::upper_bound(counts, layout.ranks);
  RankLayout other{later == counts.end() ? counts.front() : *later, layout.placement};
  if (other.ranks == layout.ranks) other.ranks = layout.ranks == 2 ? 3 : 2;
  if (!other.is_possible()) other.placement = Place::sharded;
  return other;
}

}  // namespace

Case case_for_ranks(const Description& description, Bench& bench, Devices& devices) {
  Case ordinary = description.ordinary_case(devices);
  const auto has_gpus = [&](int count) -> bool {
    return bench.worker_for(description.implementation, count)
        .ask({{{"do", "team"}}})
        .fields.at("has_gpus");
  };
  if (bench.device(ordinary).info().is_host ||
      std::ranges::all_of(description.ranks.counts, has_gpus))
    return ordinary;
  Description on_cpu = description;
  set_option(on_cpu.flags, "device", "cpu");
  return on_cpu.ordinary_case(devices);
}

std::set<std::size_t> TwinProbes::dimensions() const {
  std::set<std::size_t> all;
  for (const Tensors& some : usual_) all.insert(some.shape.size());
  return all;
}

Training TwinProbes::even_training(const RankLayout& layout) const {
  const Index n = pieces_of(layout);
  Cutter cutter(layout, dimensions(), dtypes_.front());
  const int count = std::max(layout.ranks, 2);
  cutter.add(count, {8 * n, 12}).add(count, {8 * n}).add(count, {2 * n, 4, 3, 3});
  return cutter.built().steps(1, 2);
}

std::vector<Twin> TwinProbes::rank_twins(const RankLayout& layout) {
  const Index n = pieces_of(layout);
  const int ranks = layout.ranks;
  const auto some = [&](const std::string& dtype = "") {
    return Cutter(layout, dimensions(), dtype.empty() ? dtypes_.front() : dtype);
  };
  const std::vector<Index> tall{8 * n + 1, 6};
  const std::vector<Index> wide{3 * n - 1, 40};
  std::vector<Twin> twins;
  const auto add = [&](const std::string& name, const Training& training, Use use = Use::legal) {
    twins.push_back(against_one_process(name, training, layout, use));
  };

  add("even", even_training(layout));
  add("uneven",
      some().add(1, tall).add(1, wide).add(1, {8 * n + 3}).add(1, {2 * n + 1, 4, 3, 3}).stepped());
  // Shards are as high as they can be, so n + 1 rows leave nearly half of them empty.
  add("empty-shards", some().add(1, {n + 1, 24}).add(1, {n + 1}).add(1, wide).stepped());
  // PyTorch's own operations on DTensors may refuse a side that is shorter than the ranks are many.
  add("one-row", some().add(1, {1, 40}).add(1, {1}).add(1, wide).stepped(), Use::invented);
  // A sum over one shard is about the same share of the whole for all, unless the rows differ.
  const std::string fading = "np.roll(np.geomspace(1, 1e-3, <n>), t - 1)";
  add("ill-conditioned",
      some().add(1, tall).add(1, wide).stepped(gradient_times(fading + " * 4**t", layout)));
  add("zero-shard",
      some().add(1, tall).stepped(gradient_times("(np.arange(<n>) < <n> // 2)", layout)));
  add("short-list", some().add(std::max(ranks - 1, 1), wide).stepped());
  add("long-list",
      some().add(ranks + 1, wide).add(1, tall).add(ranks, wide, dtypes_.back()).stepped());
  add("missing", some()
                     .add(ranks + 1, wide)
                     .built()
                     .steps(1, 1, {{"ids", {0}}})
                     .steps(2, 2)
                     .steps(3, 3, {{"ids", {ranks}}}));

  // The usual decay is too weak to show beside the update.
  json settings = json::object();
  const json& survey = trainee_.survey();
  if (const json rate = scaled("rate", 0.25); !rate.empty()) settings["lr"] = rate.front();
  if (is_among(survey.at("group_settings"), json("weight_decay"))) settings["weight_decay"] = 2.0;
  Training groups = some().add(2, wide).add(1, tall).stepped();
  groups.events.front()["groups"] = {{{"ids", {0}}, {"settings", json::object()}},
                                     {{"ids", {1, 2}}, {"settings", settings}}};
  add("groups", groups, Use::invented);
  if (dtypes_.size() > 1)
    add(dtypes_.back(), some(dtypes_.back()).add(1, {32 * n + 1, 24}).add(1, {512 * n}).stepped());

  // These cost more, and are for paths that do not depend on the count.
  if (layout.ranks != description_.ranks.counts.front()) return twins;
  add("long", some().add(1, tall).built().steps(1, 12));
  const auto with = [&](const json& argument) {
    return some().add(1, tall).built(argument).steps(
        1, rank_steps, {{"gradient", gradient_times(fading, layout)}});
  };
  for (const char* name : {"foreach", "fused"}) {
    if (is_among(survey.at("names"), json(name)) && !is_among(survey.at("fixed"), json(name)))
      add(name, with({{name, true}}), Use::guessed);
  }
  for (const ChangedArgument& change : changed_arguments()) {
    // A switch, or a number that was 0, turns more code on.
    const json before = survey.at("arguments").at(change.argument.begin().key());
    if (before.is_boolean() || before == 0) add(change.name, with(change.argument), Use::guessed);
  }
  return twins;
}

std::vector<RankLayout> TwinProbes::taken_layouts(TwinJudge& judge) {
  ProbeResult& result = judge.result();
  if (has_lost_ranks_) {
    result.remark("the ranks did not get through an earlier probe");
    return {};
  }
  std::vector<RankLayout> taken;
  std::map<Place, std::string> declined;
  for (const RankLayout& layout : description_.ranks.layouts()) {
    const Twin twin = against_one_process("even", even_training(layout), layout);
    auto [refusal, is_new] = rank_refusals_.try_emplace(twin.name);
    try {
      if (is_new) trainee_.play(twin.run, {0});
    } catch (const Unsupported& error) {
      refusal->second = error.what();
    } catch (const InputError&) {
      throw;
    } catch (const std::runtime_error& error) {
      // These are the plainest DTensors. If all ranks raise, it takes none.
      const std::optional<Worker::Trouble> trouble = trainee_.worker().take_trouble();
      if (!trouble) throw;
      if (trouble->is_fatal || layout.placement == Place::replicated) {
        judge.report_trouble(twin, *trouble);
        return {};
      }
      refusal->second = error.what();
    }
    if (refusal->second.empty())
      taken.push_back(layout);
    else
      declined.try_emplace(layout.placement, refusal->second);
  }

  std::vector<std::string> others;
  const std::vector<Place>& chosen = description_.ranks.placements;
  for (const Place placement :
       declined.size() < chosen.size() ? chosen : std::vector{Place::sharded, Place::replicated}) {
    if (!declined.contains(placement)) others.push_back(name_of(placement_names, placement));
  }
  for (const auto& [placement, why] : declined) {
    const std::string name = name_of(placement_names, placement);
    result.remark(fmt::format("not as {}: {}", name, why));
    result.gaps.push_back(
        {"the placement " + name,
         fmt::format("which {} could not run", description_.implementation.name),
         others.empty() ? "--allow-unverified" : "--placement " + join(others, ",")});
  }
  return taken;
}

bool TwinProbes::plays_alone(const Training& training) {
  try {
    trainee_.play(training, {0}, {.use = Use::guessed});
    return true;
  } catch (const Unsupported&) {
    return false;
  }
}

void TwinProbes::sharded(TwinJudge& judge) {
  for (const RankLayout& layout : taken_layouts(judge)) {
    for (Twin& twin : rank_twins(layout)) {
      twin.diagnose = shard_slip;
      if (plays_alone(twin.other)) judge.compare(twin);
    }
    // Padding is a large share of the smallest tensors alone. Each is too noisy to show a wrong
    // scale, so several are judged together.
    const Index n = pieces_of(layout);
    for (const Index across : {2, 24}) {
      Training training =
          Cutter(layout, dimensions(), dtypes_.front()).add(6, {n + 1, across}).stepped();
      training.tensors.front().value = 0x1p-6;
      Twin twin = against_one_process(
          fmt::format("scale-{}", dims_text(training.tensors.front().shape)), training, layout);
      twin.diagnose = shard_slip;
      if (plays_alone(training)) judge.compare_sizes(twin);
    }
  }
}

void TwinProbes::replicas(TwinJudge& judge) {
  const auto has_replicas = [](const RankLayout& layout) {
    return layout.replicas() > 1 || (layout.placement == Place::columns && layout.ranks > 1);
  };
  if (std::ranges::none_of(description_.ranks.layouts(), has_replicas))
    return judge.result().remark("no placement has two copies of a tensor");
  for (const RankLayout& layout : filtered(taken_layouts(judge), has_replicas)) {
    for (const Twin& twin : rank_twins(layout)) {
      const bool has_vector = std::ranges::any_of(
          twin.run.tensors, [](const Tensors& some) { return some.shape.size() == 1; });
      if ((layout.replicas() > 1 || has_vector) && plays_alone(twin.other))
        judge.judge(twin, unequal_replicas);
    }
  }
}

void TwinProbes::sharded_resume(TwinJudge& judge) {
  for (const RankLayout& layout : taken_layouts(judge)) {
    const RankLayout other_count = resumed_layout(layout, description_.ranks.counts);
    const Index n = std::max(pieces_of(layout), pieces_of(other_count));
    Cutter cutter(layout, dimensions(), dtypes_.front());
    cutter.add(1, {8 * n + 1, 6}).add(layout.ranks + 1, {n + 1, 24}).add(1, {8 * n + 3});
    // Rows that differ give each shard a state that is unlike the others'.
    const json uneven{{"gradient", gradient_times("np.geomspace(1, 0.1, <n>)", layout)}};
    const Training unbroken = cutter.built().steps(1, 3, uneven).steps(4, 5);
    if (!plays_alone(unbroken)) continue;
    // The optimizer that lends its state to be loaded into has seen other gradients.
    Training resumed = cutter.built().steps(1, 3, uneven).add("save", json::object()).build();
    resumed.steps(1, 3, {{"gradient", "draw(shape, t, i, 1000)"}})
        .add("load", json::object())
        .steps(4, 5);
    resumed.layout = layout;
    for (const RankLayout& onto : {layout, other_count}) {
      resumed.resumed_on = onto;
      judge.compare({.name = name_on(fmt::format("onto-{}", onto.ranks), layout),
                     .against = "the run that was not saved and reloaded",
                     .run = resumed,
                     .other = unbroken.on(layout),
                     .is_exact = onto == layout,
                     .least_nudge = onto == layout ? 0 : exchange_roundoff});
    }
  }
}

}  // namespace muonbench
