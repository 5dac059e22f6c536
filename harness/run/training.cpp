#include "harness/run/training.hpp"

#include <numeric>

#include "harness/subjects/requests.hpp"
#include "kernels/support/errors.hpp"

namespace muonbench {
namespace {

using nlohmann::json;

std::vector<json> all_events(const Training& training) {
  const auto fields_of = [](const Tensors& one) {
    return json{{"ids", one.ids},
                {"shape", one.shape},
                {"dtype", one.dtype},
                {"layout", one.layout},
                {"value", one.value}};
  };
  std::vector<json> events;
  events.push_back({{"do", "tensors"}, {"tensors", mapped(training.tensors, fields_of)}});
  append(events, training.events);
  return events;
}

Index size_of(const Tensors& kind) {
  return std::reduce(kind.shape.begin(), kind.shape.end(), Index{1}, std::multiplies());
}

double roundoff_of(std::string_view type) {
  const auto has = [&](const char* part) { return type.find(part) != std::string_view::npos; };
  if (has("bf16") || has("bfloat16")) return 0x1p-8;
  return has("fp16") || has("float16") ? 0x1p-11 : 0x1p-24;
}

}  // namespace

Ids ids_of(const std::vector<Tensors>& tensors) {
  Ids ids;
  for (const Tensors& some : tensors) append(ids, some.ids);
  return ids;
}

Training& Training::add(const char* what, Fields fields) {
  fields["do"] = what;
  events.push_back(std::move(fields));
  return *this;
}

Training& Training::build(const Fields& arguments, const Ids& ids) {
  const json group{{"ids", ids.empty() ? ids_of(tensors) : ids}, {"settings", json::object()}};
  return add("build", {{"groups", json::array({group})}, {"arguments", arguments}});
}

Training& Training::steps(int first, int last, const Fields& fields) {
  json all{
      {"first", first}, {"last", last}, {"ids", ids_of(tensors)}, {"gradient", random_gradient}};
  all.update(fields);
  return add("steps", all);
}

Training Training::on(const RankLayout& ranks) const {
  Training moved = *this;
  moved.layout = ranks;
  return moved;
}

std::pair<Training, Training> Training::legs() const {
  const auto is_save = [](const json& event) { return event.at("do") == "save"; };
  const auto rest = std::ranges::find_if(events, is_save) + 1;
  return {{tensors, {events.begin(), rest}, is_eager, layout},
          {tensors, {rest, events.end()}, is_eager, resumed_on.value_or(layout)}};
}

int Training::step_count() const {
  int count = 0;
  for (const json& event : events) count += event.value("last", -1) - event.value("first", 0) + 1;
  return count;
}

Index Training::elements() const {
  Index count = 0;
  for (const Tensors& some : tensors) count += std::ssize(some.ids) * size_of(some);
  return count;
}

std::optional<Training> Training::with_only(const Ids& ids) const {
  const auto kept = [&](const Ids& all) {
    return filtered(all, [&](int id) { return is_among(ids, id); });
  };
  const auto is_emptied = [&](json& owner) {
    return owner.contains("ids") && (owner["ids"] = kept(owner["ids"])).empty();
  };
  Training smaller{tensors, {}, is_eager, layout, resumed_on};
  for (Tensors& some : smaller.tensors) some.ids = kept(some.ids);
  std::erase_if(smaller.tensors, [](const Tensors& some) { return some.ids.empty(); });
  for (json event : events) {
    if (event.contains("groups")) {
      json groups = json::array();
      for (json& group : event["groups"]) {
        if (!is_emptied(group)) groups.push_back(group);
      }
      if (groups.empty()) return std::nullopt;
      event["groups"] = groups;
    }
    if (!is_emptied(event)) smaller.events.push_back(event);
  }
  return smaller;
}

Training Training::with_fewer_steps(int first, int count) const {
  Training shorter{tensors, {}, is_eager, layout, resumed_on};
  for (json event : events) {
    if (event.value("first", 0) == first) {
      if (count == 0) continue;
      event["last"] = std::min(event.value("last", 0), first + count - 1);
    }
    shorter.events.push_back(event);
  }
  return shorter;
}

Training Training::stretched(int factor) const {
  Training longer = *this;
  for (json& event : longer.events) {
    if (!event.contains("first")) continue;
    event["first"] = (event.value("first", 0) - 1) * factor + 1;
    event["last"] = event.value("last", 0) * factor;
  }
  return longer;
}

double Trained::state_roundoff() const {
  constexpr double of_packed = 0x1p-5;
  double coarsest = 0;
  for (const std::string& type : state_types) {
    // Libraries hide packed state in subclasses of Tensor that claim to be fp32.
    const bool is_plain = type.starts_with("Tensor ") || type.starts_with("Parameter ");
    const bool is_packed =
        !is_plain || type.ends_with("int8") || type.find("float8") != std::string::npos;
    coarsest = std::max(coarsest, is_packed ? of_packed : roundoff_of(type));
  }
  return coarsest > 0x1p-24 ? coarsest : 0;
}

Trainee::Trainee(const Implementation& implementation, Bench& bench, const Case& ordinary,
                 bool has_formula)
    : implementation_(implementation), bench_(&bench), worker_(&bench.worker_for(implementation)) {
  const json prepared = python_case(ordinary, bench.device(ordinary).info());
  const json settings{{"settings", prepared.at("arguments")},
                      {"coefficient_set", prepared.at("coefficient_set")}};
  setup_ = {{"device", prepared.at("device")},
            {"library", prepared.at("library")},
            {"seed", ordinary.settings->seed},
            {"kernel", has_formula ? ordinary.kernel_name() : ""},
            {"settings", has_formula ? settings : json()}};
}

Worker& Trainee::worker_on(int ranks) {
  return *(worker_ = &bench_->worker_for(implementation_, ranks));
}

json Trainee::setup_for(const RankLayout& layout) {
  json setup = setup_;
  if (layout.ranks == 0) return setup;
  // One process finds the class's habits, by trials that could put ranks out of step.
  setup["layout"] = {{"placement", layout.placement_name()},
                     {"replicas", layout.replicas()},
                     {"shards", layout.shards()},
                     {"habits", survey().at("habits")},
                     {"folder", worker_on(0).scratch_folder() / std::to_string(checkpoints_)}};
  return setup;
}

const json& Trainee::survey() {
  if (survey_.is_null()) survey_ = worker_on(0).ask({{{"do", "survey"}, {"setup", setup_}}}).fields;
  return survey_;
}

Worker::Scenario Trainee::scenario_of(const Training& training, const Manner& manner) {
  constexpr std::array use_names{"legal", "invented", "guessed"};
  std::vector<json> events = all_events(training);
  events.insert(events.begin(), json{{"do", "begin"},
                                     {"setup", setup_for(training.layout)},
                                     {"is_eager", training.is_eager},
                                     {"nudge", manner.nudge},
                                     {"noise_seed", manner.noise_seed},
                                     {"use", use_names.at(static_cast<int>(manner.use))}});
  worker_on(training.layout.ranks).take_trouble();  // any that is left is not this scenario's
  return {mapped(events, [](const json& fields) { return Worker::Event{fields}; })};
}

void Trainee::begin(const Training& training, const Manner& manner) {
  const Worker::Scenario scenario = scenario_of(training, manner);
  worker_->play(scenario);
}

Trained Trainee::play(const Training& training, const Ids& read, const Manner& manner) {
  if (training.resumed_on) {
    ++checkpoints_;
    const auto [saving, loading] = training.legs();
    play(saving, read, manner);
    return play(loading, read, manner);
  }
  Worker::Scenario scenario = scenario_of(training, manner);
  Worker::Event reading{{{"do", "read"}, {"ids", read}}};
  scenario.events.insert(scenario.events.begin() + 2, reading);
  if (training.layout.ranks > 0) reading.fields["each_rank"] = true;
  scenario.events.insert(scenario.events.end(), {reading, {{{"do", "state"}}}});
  const std::vector<Worker::Answer> answers = worker_->play(scenario);

  const std::vector<float>& start = answers.at(2).values;
  const std::vector<float>& end = answers.at(answers.size() - 2).values;
  const int copies = std::max(training.layout.ranks, 1);
  if (copies * start.size() != end.size()) throw Unsupported("it changes the shape of a parameter");
  Trained trained{{}, answers.back().fields.at("types")};
  Index at = 0;
  for (const int id : read) {
    const Tensors& kind =
        *first_where(training.tensors, [&](const Tensors& some) { return is_among(some.ids, id); });
    const Index size = size_of(kind);
    trained.tensors.push_back({id,
                               {start.begin() + at, start.begin() + at + size},
                               {end.begin() + at, end.begin() + at + size},
                               roundoff_of(kind.dtype)});
    for (int rank = 1; rank < copies; ++rank) {
      const auto copy = end.begin() + rank * std::ssize(start) + at;
      trained.tensors.back().on_other_ranks.emplace_back(copy, copy + size);
    }
    at += size;
  }
  return trained;
}

json Trainee::outline(const Training& training, const json& shown, const Training& beside) {
  if (training.resumed_on) {
    const auto [saving, loading] = training.legs();
    json both = outline(loading, shown, beside);
    both["earlier"] = outline(saving, json::array(), beside);
    return both;
  }
  const bool is_plural = std::ranges::any_of(
      beside.events, [](const json& event) { return event.value("apart", false); });
  const Implementation& one = implementation_;
  const json setup = setup_for(training.layout);
  return worker_on(0)
      .ask({{{"do", "outline"},
             {"setup", setup},
             {"is_eager", training.is_eager},
             {"events", all_events(training)},
             {"shown", shown},
             {"beside", {{"is_plural", is_plural}, {"is_compiled", !beside.is_eager}}},
             {"source", one.module.empty() ? one.path.string() : one.module},
             {"name", one.function}}})
      .fields;
}

std::string Trainee::script(const json& runs, const std::string& assertion) {
  const json event{{"do", "script"}, {"setup", setup_}, {"runs", runs}, {"assertion", assertion}};
  return worker_on(0).ask({event}).fields.at("text");
}

}  // namespace muonbench
