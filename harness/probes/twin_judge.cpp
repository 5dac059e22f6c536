#include <cmath>
#include <numeric>

#include <fmt/core.h>

#include "harness/probes/twins.hpp"
#include "kernels/support/errors.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

constexpr int most_noise_runs = 8;
constexpr double noise_multiple = 4;
constexpr const char* plain_state =
    "state is kept in plain tensors of a shard's shape, which a checkpoint takes for copies of one "
    "tensor; keep it in DTensors";
constexpr const char* no_move = "no parameter moves";

// The mean of |a - b|, and not its root mean square. Rounding turns a small gap in every element
// into a large one in a few, and so does a sign, and both leave the mean as it was.
double mean_gap(const std::vector<float>& a, const std::vector<float>& b) {
  double sum = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (std::isfinite(a[i]) != std::isfinite(b[i])) return HUGE_VAL;
    if (std::isfinite(a[i])) sum += std::abs(static_cast<double>(a[i]) - b[i]);
  }
  return sum / static_cast<double>(a.size());
}

double move_of(const Trained::Tensor& tensor) { return mean_gap(tensor.start, tensor.end); }

// What rounding the parameters explains. Where the runs round independently it is a random walk.
// Where they do not, it is one rounding of the update, and a few elements that this tips over.
double rounding_gap(const Trained::Tensor& tensor, double roundoff, const Twin& twin) {
  const int steps = twin.other.step_count();
  const auto count = static_cast<double>(tensor.end.size());
  const double size = mean_gap(tensor.end, std::vector<float>(tensor.end.size()));
  const double move = move_of(tensor);
  if (twin.is_exact) return 2 * roundoff * move + 8 * roundoff * size / count + 0x1p-22 * size;
  return 2 * roundoff * (move + size * std::sqrt(steps)) + 2 * move / count;
}

// A class may compute in 16 bits on the way, and a nudge must be large enough to change how that
// rounds. An oracle is nudged by the few roundings that an fp32 step makes.
double nudge_for(const Twin& twin, const Trained& run) {
  const double usual = twin.is_exact ? 0x1p-23 : twin.other_by != nullptr ? 0x1p-19 : 0x1p-12;
  double nudge = std::max({usual, twin.least_nudge, twin.is_exact ? 0 : run.state_roundoff()});
  for (const Trained::Tensor& tensor : run.tensors)
    nudge = std::max(nudge, twin.is_exact ? 0 : tensor.roundoff);
  return nudge;
}

std::optional<TwinJudge::Fault> changed_state(const Twin& twin, const Trained& run,
                                              const Trained& other) {
  if (run.state_types == other.state_types) return std::nullopt;
  return {{fmt::format("its state has [{}], and not [{}] as in {}", join(run.state_types, ", "),
                       join(other.state_types, ", "), twin.against),
           "types = run()[\"state\"], other()[\"state\"]\nassert types[0] == types[1], types"}};
}

std::optional<TwinJudge::Fault> no_fault(const Trained& /*run*/, const Trained& /*other*/) {
  return std::nullopt;
}

// Each one and then each pair, of the first few and the last.
std::vector<Ids> small_subsets(Ids ids) {
  if (ids.size() > 10) ids.erase(ids.begin() + 3, ids.end() - 1);
  std::vector<Ids> subsets;
  if (ids.size() > 1) subsets = mapped(ids, [](int id) { return Ids{id}; });
  for (std::size_t b = 1; ids.size() > 2 && b < ids.size(); ++b) {
    for (std::size_t a = 0; a < b; ++a) subsets.push_back({ids[a], ids[b]});
  }
  return subsets;
}

}  // namespace

TwinJudge::TwinJudge(Trainee& trainee, const Description& description, ProbeResult& result,
                     Report report)
    : trainee_(trainee), description_(description), result_(result), report_(std::move(report)) {}

const Trained& TwinJudge::play_other(const Twin& twin, Manner manner) {
  const Ids ids = ids_of(twin.other.tensors);
  const RankLayout& layout = twin.other.layout;
  std::string key =
      fmt::format("{} {} {} {} {}", Training::Fields(twin.other.events).dump(), manner.nudge,
                  manner.noise_seed, layout.ranks, layout.placement_name());
  for (const Tensors& some : twin.other.tensors)
    key += some.dtype + dims_text(some.shape) + Training::Fields(some.ids).dump();
  if (const auto known = played_.find(key); known != played_.end()) return known->second;
  Trainee& by = twin.other_by != nullptr ? *twin.other_by : trainee_;
  // An oracle need not follow the class to every value of an argument.
  if (twin.other_by != nullptr && manner.use == Use::invented) manner.use = Use::guessed;
  return played_[key] = by.play(twin.other, ids, manner);
}

std::optional<TwinJudge::Fault> TwinJudge::disagreement(const Twin& twin, const Trained& run,
                                                        const Trained& other) {
  const std::size_t count = other.tensors.size();
  const double nudge = nudge_for(twin, run);
  std::vector<double> noise(count);
  double all_moves = 0;
  for (const Trained::Tensor& tensor : other.tensors) all_moves += move_of(tensor);
  for (int noise_seed = 1;; ++noise_seed) {
    const auto gap_of = [&](std::size_t i) {
      return mean_gap(run.tensors[i].end, other.tensors[i].end);
    };
    const auto allowed = [&](std::size_t i) {
      return noise_multiple * noise[i] +
             rounding_gap(other.tensors[i], run.tensors[i].roundoff, twin);
    };
    std::size_t i = 0;
    while (i < count && gap_of(i) <= allowed(i)) ++i;
    if (i == count) {
      double gaps = 0;
      for (i = 0; i < count; ++i) gaps += gap_of(i);
      is_vague_ = gaps > all_moves / 2;
      return twin.compares_state ? changed_state(twin, run, other) : std::nullopt;
    }
    const Trained::Tensor& tensor = other.tensors[i];
    if (noise_seed > most_noise_runs) {
      const double move = move_of(tensor);
      const std::string by = std::isinf(gap_of(i))
                                 ? "is not finite, unlike in"
                                 : fmt::format(
                                       "moves by {:.3g} on average, and ends {:.3g} (at most "
                                       "{:.3g} is allowed) away from",
                                       move, gap_of(i), allowed(i));
      return Fault{fmt::format("tensor {} {} {}", tensor.id, by, twin.against),
                   fmt::format("gap = np.abs(run()[{0}] - other()[{0}]).mean()\n"
                               "assert gap <= {1:.3g}, f'they differ by {{gap}} on average'",
                               tensor.id, allowed(i)),
                   !std::isinf(gap_of(i))};
    }
    // Chaos strikes one tensor in one run, and another in the next. So each is allowed the share
    // of its move by which all of them were parted.
    const Trained& nudged = play_other(twin, {nudge, noise_seed, twin.use});
    double all_gaps = 0;
    for (i = 0; i < count; ++i) {
      const double gap = mean_gap(nudged.tensors[i].end, other.tensors[i].end);
      noise[i] = std::max(noise[i], gap);
      all_gaps += gap;
    }
    for (i = 0; i < count; ++i)
      noise[i] = std::fmax(noise[i], all_gaps / all_moves * move_of(other.tensors[i]));
  }
}

void TwinJudge::compare(const Twin& twin) { judge(twin, nullptr); }

void TwinJudge::compare_sizes(const Twin& twin) {
  const auto size_of = [](const Trained& trained) {
    const std::vector<double> moves = mapped(trained.tensors, move_of);
    return std::reduce(moves.begin(), moves.end()) / static_cast<double>(moves.size());
  };
  judge(twin, [&](const Trained& run, const Trained& other) -> std::optional<Fault> {
    const double size = size_of(other);
    const double ratio = size_of(run) / size;
    const double start = twin.other.tensors.front().value;
    const double roundoff = other.tensors.front().roundoff;
    const double nudge = std::max({twin.least_nudge, roundoff, run.state_roundoff()});
    const double rounding = 2 * (nudge + roundoff * start / size);
    double allowed = rounding;
    for (int seed = 1; seed <= most_noise_runs && !(std::abs(ratio - 1) <= allowed); ++seed) {
      const double noise = std::abs(size_of(play_other(twin, {nudge, seed, twin.use})) / size - 1);
      allowed = std::max(allowed, rounding + noise_multiple * noise);
    }
    if (std::abs(ratio - 1) <= allowed) return std::nullopt;
    return Fault{
        fmt::format("the update is {:.3f} times as large as in {}, where chance and "
                    "rounding explain {:.1f}%",
                    ratio, twin.against, 100 * allowed),
        fmt::format(
            "size, right = (np.abs(np.array(x) - {}).mean() for x in (run()[:], other()[:]))\n"
            "assert abs(size / right - 1) <= {:.3g}, f'it is {{size / right}} times as large'",
            start, allowed),
        false};
  });
}

void TwinJudge::report_trouble(const Twin& twin, const Worker::Trouble& trouble) {
  result_.was_cut_short = true;
  report_(twin.name, twin.run.tensors.back().dtype,
          {.verdict = {Status::fail, fmt::format("{}: {}", twin.name, trouble.cause)},
           .script = script_for(twin, "run()"),
           .elements = twin.run.elements(),
           .steps = twin.run.step_count(),
           .layout = twin.run.layout});
}

std::string TwinJudge::script_for(const Twin& twin, const std::string& assertion) {
  // The script's function returns only what the assertion looks at.
  Training::Fields keys = ids_of(twin.other.tensors);
  std::sort(keys.begin(), keys.end());
  keys.push_back("state");
  Training::Fields shown = Training::Fields::array();
  for (const auto& key : keys) {
    if (assertion.find(fmt::format("()[{}]", key.dump())) != std::string::npos)
      shown.push_back(key);
  }
  std::string text = replace_all(assertion, "()[:]", "()");
  if (text != assertion) shown = ids_of(twin.other.tensors);
  for (std::size_t i = 0; i < shown.size(); ++i) {
    text = replace_all(text, fmt::format("()[{}]", shown[i].dump()),
                       shown.size() == 1 ? "()" : fmt::format("()[{}]", i));
  }
  const bool has_run = text.find("run()") != std::string::npos;
  const bool has_other = text.find("other()") != std::string::npos;
  Training::Fields runs;
  if (has_run) runs["run"] = trainee_.outline(twin.run, shown, has_other ? twin.other : twin.run);
  if (has_other) {
    Trainee& by = twin.other_by != nullptr ? *twin.other_by : trainee_;
    runs["other"] = by.outline(twin.other, shown, has_run ? twin.run : twin.other);
  }
  return trainee_.script(runs, text);
}

TwinJudge::Attempt TwinJudge::attempt(const Twin& twin, const Test& test) {
  const Ids ids = ids_of(twin.other.tensors);
  Attempt result;
  bool is_in_other = true;
  is_vague_ = false;
  trainee_.worker().take_trouble();
  try {
    const Trained& other = play_other(twin, {.use = twin.use});
    is_in_other = false;
    const Trained run = trainee_.play(twin.run, ids, {.use = twin.use});
    is_in_other = true;
    const double most = std::ranges::max(mapped(other.tensors, move_of));
    if (most == 0 || std::isinf(most)) {
      return {{Status::unverified, most == 0 ? no_move : "its result is not finite"}};
    }
    result.fault = test ? test(run, other) : disagreement(twin, run, other);
    if (is_vague_) result.verdict = {Status::unverified, "chance moves it as much as a bug would"};
    if (result.fault && twin.unset && run.ends_as(trainee_.play(*twin.unset, ids)))
      result.fault->is_excusable = false;
  } catch (const Unsupported& refusal) {
    return {{Status::skipped, refusal.what()}};
  } catch (const InputError&) {
    throw;
  } catch (const std::runtime_error& error) {
    result.trouble = trainee_.worker().take_trouble();
    if (!result.trouble)
      return {{Status::error, fmt::format("in {}: {}", twin.against, error.what())}};
    result.fault = {result.trouble->cause, is_in_other ? "other()" : "run()", false};
  }
  return result;
}

// Plays the two runs, and then all that an attempt may go on to play if they differ. The last noise
// run stands for all. A report without a name marks the start, and one with it the end.
void TwinJudge::rehearse(const Twin& twin, const Test& test) {
  report_("", "", {});
  const Ids ids = ids_of(twin.other.tensors);
  trainee_.play(twin.other, ids, {.use = twin.use});
  Trained run = trainee_.play(twin.run, ids, {.use = twin.use});
  if (twin.unset) trainee_.play(*twin.unset, ids);
  std::set<double> nudges;
  for (const std::string type : {"float32", "float16", "bfloat16", "int8"}) {
    run.state_types = {"Tensor of " + type};
    if (!test) nudges.insert(nudge_for(twin, run));
  }
  for (const double nudge : nudges)
    trainee_.play(twin.other, ids, {nudge, most_noise_runs, twin.use});
  report_(twin.name, "", {});
}

void TwinJudge::shrink(Twin& twin, Attempt& failure) {
  twin.unset.reset();
  if (failure.trouble && failure.fault) {  // only the run that raised matters
    twin.run = twin.other = failure.fault->assertion == "run()" ? twin.run : twin.other;
    twin.other_by = nullptr;
  }
  bool has_crashed = false;
  const auto way_of = [](const Attempt& one) {
    return one.trouble ? one.trouble->cause
                       : one.fault->assertion.substr(0, one.fault->assertion.find(' '));
  };
  // A candidate takes the twin's place if it fails in the same way.
  const auto adopt = [&](const std::optional<Training>& run, const std::optional<Training>& other) {
    if (!run || !other || has_crashed) return false;
    Twin smaller = twin;
    std::tie(smaller.run, smaller.other) = std::tie(*run, *other);
    const Attempt again = attempt(smaller, failure.trouble ? no_fault : Test());
    has_crashed =
        again.verdict.status == Status::error || (again.trouble && again.trouble->is_fatal);
    if (!again.fault || way_of(again) != way_of(failure)) return false;
    std::tie(twin, failure) = std::tie(smaller, again);
    return true;
  };
  for (const Ids& few : small_subsets(ids_of(twin.run.tensors))) {
    if (adopt(twin.run.with_only(few), twin.other.with_only(few))) break;
  }
  for (const auto& event : std::vector(twin.run.events)) {
    const int first = event.value("first", 0);
    const int length = event.value("last", -1) - first + 1;
    for (int count = 0; count < length; count = std::max(count + 1, 3 * count / 2)) {
      if (adopt(twin.run.with_fewer_steps(first, count), twin.other.with_fewer_steps(first, count)))
        break;
    }
  }
}

Gap TwinJudge::refusal_of(const Twin& twin) const {
  if (twin.run.layout.ranks > 0) {
    return {"some cases of the placement " + twin.run.layout.placement_name(),
            fmt::format("which {} could not run", description_.implementation.name),
            "--allow-unverified"};
  }
  Gap gap = declined_by(description_, *result_.probe);
  if (twin.other_by != nullptr) gap.why = "which it or its oracle declines";
  const std::string& dtype = twin.run.tensors.back().dtype;
  const bool is_muon = !description_.kernels.empty() &&
                       job_named(description_.kernels.front()).is_matrix_optimizer();
  const char* option = is_muon ? "param-dtype" : "dtype";
  if (dtype == "fp32" || description_.flags.contains(option)) return gap;
  return {dtype + " parameters", gap.why, fmt::format("--{} fp32", option)};
}

void TwinJudge::judge(const Twin& given, const Test& test) {
  if (result_.was_cut_short) return;
  if (description_.is_rehearsal) return rehearse(given, test);
  Twin twin = given;
  Attempt found = attempt(twin, test);
  if (!test && found.verdict.reason == no_move) {  // some classes first only gather statistics
    twin.run = twin.run.stretched(6);
    twin.other = twin.other.stretched(6);
    if (twin.unset) twin.unset = twin.unset->stretched(6);
    found = attempt(twin, test);
  }
  const Status status = found.verdict.status;
  if (twin.use != Use::legal && (status == Status::skipped || status == Status::unverified))
    return result_.untried.push_back(twin.name);
  if (status == Status::skipped) result_.gaps.push_back(refusal_of(twin));
  if (status == Status::error && twin.other_by != nullptr)
    result_.gaps.push_back({"the formula", "since the oracle could not be run", ""});
  result_.was_cut_short = status == Status::error || (found.trouble && found.trouble->is_fatal);

  if (found.fault && description_.kernels.empty()) {
    // A formula with a mean over each tensor, such as Adafactor's, has no value for an empty one.
    if (twin.has_empty_tensor && found.fault->reason.starts_with("ZeroDivisionError"))
      return result_.note("it divides by a tensor's size, so it takes no empty one");
    if (found.fault->is_excusable && !twin.may_mean.empty()) {
      result_.note(twin.may_mean);
      found.verdict.reason = found.fault->reason;
      found.fault.reset();
    }
  }
  const bool is_shown = found.fault && result_.count(Status::fail) == 0;
  if (is_shown && !result_.was_cut_short && (!test || found.trouble)) shrink(twin, found);

  report_(twin.name, given.run.tensors.back().dtype, finding_of(twin, found, given.run));
}

Finding TwinJudge::finding_of(const Twin& twin, const Attempt& found, const Training& whole) {
  Finding finding{found.verdict, "", found.trouble && !found.trouble->is_fatal};
  finding.elements = twin.run.elements();
  finding.steps = twin.run.step_count();
  finding.layout = twin.run.layout;
  if (!found.fault) return finding;
  finding.verdict.worsen(Status::fail, fmt::format("{}: {}", twin.name, found.fault->reason));
  finding.script = script_for(twin, found.fault->assertion);
  const auto is_diagnosed = [](const Finding& one) { return !one.verdict.looks_like.empty(); };
  if (twin.diagnose != nullptr && !found.trouble &&
      std::ranges::none_of(result_.findings, is_diagnosed))
    finding.verdict.looks_like = twin.diagnose(trainee_, whole);
  if (found.fault->reason.find("Size mismatch between saved") != std::string::npos)
    finding.verdict.looks_like = plain_state;
  return finding;
}

}  // namespace muonbench
