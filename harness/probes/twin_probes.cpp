#include <numeric>

#include <fmt/core.h>

#include "harness/probes/twins.hpp"
#include "kernels/support/errors.hpp"
#include "kernels/support/text.hpp"
#include "reference/rounding.hpp"

namespace muonbench {
namespace {

using nlohmann::json;
using Fault = TwinJudge::Fault;

constexpr int usual_steps = 6;
constexpr int long_steps = 12;  // past the tenth, at which many classes renew a preconditioner
const json no_fields = json::object();
// Gradients that fade let a second moment fall, without which AMSGrad does nothing.
const json fading{{"gradient", std::string(Training::random_gradient) + " * 0.5**t"}};
const char* const coupling = "its tensors depend on each other, or share a step count";

Training plain_training(const std::vector<Tensors>& tensors, int steps = usual_steps,
                        const json& arguments = no_fields, const json& fields = no_fields) {
  return Training{tensors}.build(arguments).steps(1, steps, fields);
}

Ids reversed(Ids ids) {
  std::ranges::reverse(ids);
  return ids;
}

// Replaces the scenario's optimizer with one for each of these groups.
Training apart(Training training, const json& groups) {
  training.events.front().update({{"groups", groups}, {"apart", true}});
  return training;
}

json group_of(int id, const json& settings = no_fields) {
  return {{"ids", {id}}, {"settings", settings}};
}

// Those that the oracle takes, by their own names or by those of the other array library.
json for_oracle(const json& arguments, const json& survey) {
  json offered = no_fields;
  for (const auto& [ours, theirs] : {std::pair("lr", "learning_rate"), {"learning_rate", "lr"}}) {
    if (arguments.contains(ours)) offered[theirs] = arguments.at(ours);
  }
  if (const json betas = arguments.value("betas", json()); betas.size() == 2)
    offered.update({{"b1", betas[0]}, {"b2", betas[1]}});
  if (arguments.contains("b1") && arguments.contains("b2"))
    offered["betas"] = {arguments.at("b1"), arguments.at("b2")};
  offered.update(arguments);
  json taken = no_fields;
  for (const auto& [name, value] : offered.items()) {
    const bool is_named = is_among(survey.at("names"), json(name));
    if (is_named || (survey.at("takes_any") && arguments.contains(name))) taken[name] = value;
  }
  return taken;
}

Training each_alone(const Training& training) {
  return apart(training, mapped(ids_of(training.tensors), [](int id) { return group_of(id); }));
}

}  // namespace

TwinProbes::TwinProbes(const Description& description, const Case& ordinary, Bench& bench)
    : description_(description),
      trainee_(description.implementation, bench, ordinary, !description.kernels.empty()),
      dtypes_{"fp32", "bf16"} {
  // Muon's --dtype is that of its Newton-Schulz.
  const char* option = ordinary.is_matrix_optimizer() ? "param-dtype" : "dtype";
  if (description.flags.contains(option)) {
    dtypes_ = mapped(items_of(description.flags.at(option)), [](const std::string& name) {
      return name_of(storage_names, storage_of(row_named(precision_names, "dtype", name).value));
    });
  }
  if (!ordinary.device.has(Precision::bf16) && !description.flags.contains(option))
    dtypes_.pop_back();
  if (description.oracle) {
    Case on_host = ordinary;  // a device may have no fp64, and must not vouch for itself
    on_host.device = {"cpu"};
    oracle_.emplace(*description.oracle, bench, on_host, false);
  }
}

std::optional<Trained> TwinProbes::try_steps(const std::vector<Tensors>& tensors,
                                             const json& arguments) {
  try {
    return trainee_.play(plain_training(tensors, 2, arguments), tensors.front().ids,
                         {.use = Use::guessed});
  } catch (const Unsupported&) {
    return std::nullopt;
  }
}

void TwinProbes::try_tensors() {
  usual_ = {{{0, 1}, {24, 40}}, {{2}, {40, 24}}, {{3}, {16, 16}}};
  trainee_.worker().take_trouble();  // any that is left is of a formula that it was tried as
  try {
    trainee_.survey();
    trainee_.play(plain_training(usual(), 2), {0});
    for (Tensors more : {Tensors{{4}, {100}}, Tensors{{5, 6}, {8, 4, 3, 3}}}) {
      more.dtype = dtypes_.front();
      (try_steps({more}, no_fields) ? usual_ : declined_).push_back(more);
    }
    // Libraries pack only the state of large tensors.
    const Tensors large{{10}, {64, 128}, dtypes_.front()};
    const auto trained = is_pytorch() ? try_steps({large}, no_fields) : std::nullopt;
    if (trained && trained->has_packed_state()) usual_.push_back(large);
  } catch (const InputError&) {
    throw;
  } catch (const std::runtime_error& error) {
    trouble_ = trainee_.worker().take_trouble().value_or(Worker::Trouble{error.what()});
  }
}

std::vector<Tensors> TwinProbes::usual(const std::string& dtype) const {
  std::vector<Tensors> tensors = usual_;
  for (Tensors& some : tensors) some.dtype = dtype.empty() ? dtypes_.front() : dtype;
  return tensors;
}

std::vector<Tensors> TwinProbes::fewer(const std::string& dtype) const {
  return filtered(usual(dtype), [&](const Tensors& some) {
    return is_pytorch() || some.ids.front() == 0 || some.shape.size() == 1;
  });
}

void TwinProbes::run(ProbeResult& result, const TwinJudge::Report& report) {
  if (usual_.empty()) try_tensors();
  if (trouble_) {
    // It may want something that we do not give it, such as sparse gradients.
    const Status status = trouble_->is_fatal ? Status::fail : Status::error;
    return report("plain", dtypes_.front(), {{status, trouble_->cause}, ""});
  }
  static const std::map<std::string, void (TwinProbes::*)(TwinJudge&)> by_name{
      {"resume", &TwinProbes::resume},
      {"lists", &TwinProbes::lists},
      {"strides", &TwinProbes::strides},
      {"missing", &TwinProbes::missing},
      {"groups", &TwinProbes::groups},
      {"scheduler", &TwinProbes::scheduler},
      {"overflow", &TwinProbes::overflow},
      {"arguments", &TwinProbes::arguments},
      {"compiled", &TwinProbes::compiled},
      {"oracle", &TwinProbes::oracle},
      {"sharded", &TwinProbes::sharded},
      {"replicas", &TwinProbes::replicas},
      {"sharded-resume", &TwinProbes::sharded_resume}};
  TwinJudge judge(trainee_, description_, result, report);
  if (result.probe->name == "drift") return judge_drift(judge, dtypes_);
  (this->*by_name.at(result.probe->name))(judge);
  has_lost_ranks_ |= result.was_cut_short && result.probe->is_for_ranks();
}

bool TwinProbes::warms_up() {
  for (const auto& [name, value] : trainee_.survey().at("arguments").items()) {
    if (name.find("warmup") != std::string::npos && value.is_number() && value > 0) return true;
  }
  return false;
}

json TwinProbes::scaled(const char* role, double factor) {
  const json& survey = trainee_.survey();
  const std::string name = survey.at(role);
  const json value = survey.at("arguments").value(name, json());
  if (!value.is_number()) return no_fields;
  return {{name, factor * value.get<double>()}};
}

std::vector<TwinProbes::ChangedArgument> TwinProbes::changed_arguments() {
  return mapped(trainee_.survey().at("changes"), [](const json& change) -> ChangedArgument {
    const std::string name = change.at("name");
    const json& value = change.at("value");
    return {fmt::format("{}={}", name, value.dump()),
            {{name, value}},
            change.at("use") == "guessed" ? Use::guessed : Use::invented};
  });
}

void TwinProbes::resume(TwinJudge& judge) {
  const auto compare = [&](const std::string& name, const std::string& dtype, const json& arguments,
                           const json& fields, Use use) {
    const auto with_pause = [&](bool reloads) {
      return plain_training(fewer(dtype), long_steps + 1, arguments, fields)
          .add("pause", {{"reloads", reloads}})
          .steps(long_steps + 2, 2 * long_steps - 2, fields);
    };
    judge.compare({.name = name,
                   .against = "the run that was not saved and reloaded",
                   .run = with_pause(true),
                   .other = with_pause(false),
                   .is_exact = true,
                   .use = use,
                   .compares_state = true});
  };
  for (const std::string& dtype : dtypes_) compare(dtype, dtype, no_fields, no_fields, Use::legal);
  // A switch such as amsgrad adds state. An optax state has no code of its own to load it.
  for (const auto& [name, change, use] : changed_arguments()) {
    if (is_pytorch() && change.front() == true && try_steps(usual(), change))
      compare(name, dtypes_.front(), change, fading, use);
  }
}

void TwinProbes::lists(TwinJudge& judge) {
  const auto reorder = [&](const char* name, const std::vector<Tensors>& tensors, int steps,
                           Use use = Use::legal) {
    judge.compare(
        {.name = name,
         .against = "the same tensors in another order",
         .run = Training{tensors}.build(no_fields, reversed(ids_of(tensors))).steps(1, steps),
         .other = plain_training(tensors, steps),
         .use = use});
  };
  reorder("order", usual(), usual_steps);
  if (dtypes_.size() > 1) {
    std::vector<Tensors> mixed = usual();
    mixed.push_back({{7, 8}, {24, 40}, dtypes_.back()});
    reorder("two-types", mixed, usual_steps);
  }
  // A class that takes no vectors is for matrices. One that does must take filters, or say why not.
  for (const Tensors& some : declined_) {
    const bool is_vector = some.shape.size() == 1;
    if (is_vector || declined_.size() > 1) {
      judge.result().untried.emplace_back(is_vector ? "vectors" : "filters");
    } else {
      reorder("filters", {some}, usual_steps, Use::invented);
    }
  }
  if (is_pytorch()) {
    Tensors many{Ids(260), {4, 8}, dtypes_.front()};  // more than a fused launch holds
    std::iota(many.ids.begin(), many.ids.end(), 0);
    reorder("many", {many}, 2);
    judge.compare({.name = "alone",
                   .against = "an optimizer for each tensor",
                   .run = plain_training(usual()),
                   .other = each_alone(plain_training(usual())),
                   .may_mean = coupling});
  }
  const bool is_coupled = is_among(judge.result().notes, coupling);
  const auto count = std::ssize(usual_);
  for (const auto& [place, at] : {std::pair("first", 0L), {"inside", 1L}, {"last", count}}) {
    std::vector<Tensors> tensors = usual();
    tensors.insert(tensors.begin() + at, {{9}, {0, 8}, dtypes_.front()});
    judge.compare({.name = fmt::format("empty-{}", place),
                   .against = "the run without the empty tensor",
                   .run = plain_training(tensors),
                   .other = plain_training(usual()),
                   .may_mean = is_coupled ? "an empty tensor changes the others' updates" : "",
                   .unset = Training{usual()}.build(),
                   .has_empty_tensor = true});
  }
}

void TwinProbes::strides(TwinJudge& judge) {
  for (const std::string layout : {"transposed", "sliced", "channels_last"}) {
    const auto fits = [&](const Tensors& some) {
      return some.shape.size() == (layout == "channels_last" ? 4 : 2);
    };
    const std::vector<Tensors> dense = filtered(usual(), fits);
    if (dense.empty()) continue;
    std::vector<Tensors> strided = dense;
    for (Tensors& some : strided) some.layout = layout;
    for (const auto& [what, tensors] : {std::pair("gradients", dense), {"parameters", strided}}) {
      judge.compare({fmt::format("{}-{}", layout, what), "the run on contiguous copies",
                     plain_training(tensors, usual_steps, no_fields, {{"layout", layout}}),
                     plain_training(dense)});
    }
  }
}

void TwinProbes::missing(TwinJudge& judge) {
  const std::vector<Tensors> two{usual().front()};
  const json first{{"ids", {0}}};
  for (const auto& [name, run] :
       {std::pair("pause", plain_training(two, 2).steps(3, 4, first).steps(5, 6)),
        {"late", plain_training(two, 3, no_fields, first).steps(4, 6)}}) {
    judge.compare({.name = name,
                   .against = "that tensor stepped alone, only when it has a gradient",
                   .run = run,
                   .other = each_alone(run),
                   .may_mean = coupling});
  }
}

void TwinProbes::groups(TwinJudge& judge) {
  const std::vector<Tensors> two{usual().front()};
  const auto together = [&](const json& settings) {
    Training training = plain_training(two);
    training.events.front()["groups"] = {group_of(0), group_of(1, settings)};
    return training;
  };
  const auto added = [&](const json& settings) {
    return Training{two}
        .build(no_fields, {0})
        .steps(1, 2, {{"ids", {0}}})
        .add("add_group", group_of(1, settings))
        .steps(3, 6);
  };
  const char* const entangled = "its groups depend on each other, or on the constructor's settings";
  // A class such as Prodigy has one rate for all, which it raises while the gradients agree.
  const json steady{{"gradient", std::string(Training::random_gradient) + " + draw(shape, 0, i)"}};
  Training alike = plain_training(two, 4 * long_steps, no_fields, steady);
  alike.events.front()["groups"] = {group_of(0), group_of(1)};
  judge.compare({.name = "alike",
                 .against = "an optimizer for each group",
                 .run = alike,
                 .other = each_alone(alike),
                 .may_mean = entangled});
  const bool may_ignore = !judge.result().notes.empty() || warms_up();
  const auto compare = [&](const char* name, const auto& with, const json& settings,
                           const json& arguments) {
    Training other = apart(with(no_fields), {group_of(0), group_of(1, arguments)});
    std::erase_if(other.events, [](const json& event) { return event.at("do") == "add_group"; });
    Twin twin{name, "an optimizer for each group", with(settings), other};
    twin.may_mean = entangled;
    if (!may_ignore && !settings.empty()) twin.unset = with(no_fields);
    judge.compare(twin);
  };
  // A group names its settings as PyTorch's own classes do.
  const json& survey = trainee_.survey();
  const json rate = scaled("rate", 0.25);
  const json own_rate = rate.empty() ? no_fields : json{{"lr", rate.front()}};
  compare("rate", together, own_rate, rate);
  const json decay{{"weight_decay", 0.5}};
  if (survey.at("decay") == "weight_decay" &&
      (!description_.kernels.empty() || is_among(survey.at("group_settings"), "weight_decay")))
    compare("decay", together, decay, decay);
  // Where the formula is known, every number that it has is a group's own.
  const json others{{"betas", {0.5, 0.75}}, {"eps", 0.125}, {"momentum", 0.5}};
  for (const auto& [name, value] : others.items()) {
    const json own = survey.at("arguments").value(name, json());
    if (!description_.kernels.empty() && is_among(survey.at("group_settings"), json(name)) &&
        own.size() == value.size() && !is_among(survey.at("fixed"), json(name)))
      compare(name.c_str(), together, {{name, value}}, {{name, value}});
  }
  compare("added", added, own_rate, rate);
}

void TwinProbes::scheduler(TwinJudge& judge) {
  const json rate = scaled("rate", 0.25);
  if (rate.empty()) return judge.result().remark("the optimizer has no argument for --lr");
  // Some classes use their first rate on purpose, but none may ignore the one that is written.
  judge.compare(
      {.name = "written",
       .against = "a class that was built with that rate",
       .run = Training{usual()}.build().add("set_rate", {{"rate", rate.front()}}).steps(1, 6),
       .other = plain_training(usual(), 6, rate),
       .may_mean = "it uses the rate that it was built with, as well as its group's",
       .unset = warms_up() ? std::nullopt : std::optional(plain_training(usual(), 6))});
  const json no_decay = scaled("decay", 0);
  judge.compare(
      {.name = "stopped",
       .against = "the run that ends where the rate becomes 0",
       .run = plain_training(usual(), 3, no_decay).add("set_rate", {{"rate", 0.0}}).steps(4, 6),
       .other = plain_training(usual(), 3, no_decay),
       .may_mean = "it goes on moving when its rate is 0"});
}

void TwinProbes::overflow(TwinJudge& judge) {
  if (trainee_.survey().at("needs_closure"))
    return judge.result().remark("GradScaler takes no closure");
  if (!is_among(dtypes_, "fp32")) return judge.result().remark("GradScaler is for fp32 parameters");
  for (const char* scaler : {"scaled", "unscaled"}) {
    const json finite{{"scaler", scaler}};
    judge.compare({scaler, "the run without GradScaler, and without the step that overflowed",
                   plain_training(usual("fp32"), 2, no_fields, finite)
                       .steps(3, 3, {{"scaler", scaler}, {"overflows", true}})
                       .steps(4, 6, finite),
                   plain_training(usual("fp32"), 2).steps(4, 6)});
  }
}

void TwinProbes::arguments(TwinJudge& judge) {
  const auto with = [&](const json& arguments) {
    return plain_training(fewer(), long_steps, arguments, fading);
  };
  const json& survey = trainee_.survey();
  for (const char* name : {"foreach", "fused"}) {
    if (!is_among(survey.at("names"), json(name)) || is_among(survey.at("fixed"), json(name)))
      continue;
    judge.compare({.name = name,
                   .against = fmt::format("the run with {}=False", name),
                   .run = with({{name, true}}),
                   .other = with({{name, false}}),
                   .use = Use::invented});
  }
  const bool is_elementwise =
      !description_.kernels.empty() && !job_named(description_.kernels.front()).orthogonalises();
  std::vector<std::string> idle;
  for (const auto& [name, change, use] : changed_arguments()) {
    const std::string key = change.begin().key();
    const bool must_matter =
        is_elementwise && (key == "amsgrad" || key == "maximize" || key == "dampening");
    const Twin twin{.name = name, .run = with(change), .other = with(no_fields), .use = use};
    judge.judge(twin, [&](const Trained& run, const Trained& other) -> std::optional<Fault> {
      if (!run.ends_as(other)) return std::nullopt;
      if (must_matter) return Fault{"it has no effect", "assert (run()[0] != other()[0]).any()"};
      if (!is_among(idle, key)) idle.push_back(key);
      return std::nullopt;
    });
  }
  if (!idle.empty()) judge.result().note("these had no effect here: " + join(idle, ", "));
  if (judge.result().findings.empty()) judge.result().remark("no argument can be changed");
}

void TwinProbes::compiled(TwinJudge& judge) {
  const Training eager = plain_training({{{0}, {40, 24}, dtypes_.front()}}, 3);
  Training compiled = eager;
  compiled.is_eager = false;
  // A compiler leaves out roundings to 16 bits on the way.
  judge.compare({"compiled", "the run that is not compiled", compiled, eager, false, 0x1p-8});
}

void TwinProbes::oracle(TwinJudge& judge) {
  if (!oracle_) return;
  Trainee& oracle = *oracle_;
  const json& offered = oracle.survey();
  const json shared = for_oracle(trainee_.survey().at("arguments"), offered);
  // Parameters in 16 bits would round the updates away, so --dtype says only how finely it
  // computes.
  double roundoff = 0;
  if (description_.flags.contains("dtype")) {
    for (const std::string& name : items_of(description_.flags.at("dtype"))) {
      const Precision precision = row_named(precision_names, "dtype", name).value;
      roundoff = std::max(roundoff, reference::unit_roundoff(precision));
    }
  }
  auto changes = changed_arguments();
  changes.insert(changes.begin(), {"defaults", no_fields, Use::legal});
  for (const auto& [name, change, use] : changes) {
    json own = trainee_.survey().at("arguments");
    own.update(change);
    const json arguments = for_oracle(own, offered);
    if (!change.empty() && arguments == shared) {
      judge.result().untried.push_back(name);
      continue;
    }
    judge.compare({.name = name,
                   .against = "the oracle",
                   .run = plain_training(usual("fp32"), 2 * long_steps, change),
                   .other = plain_training(usual("fp64"), 2 * long_steps, arguments,
                                           {{"nudges_state", true}}),
                   .least_nudge = roundoff,
                   .use = use,
                   .other_by = &oracle});
  }
}

}  // namespace muonbench
