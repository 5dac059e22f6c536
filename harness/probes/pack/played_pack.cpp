#include <fmt/core.h>

#include "harness/inputs/tensor_file.hpp"
#include "harness/probes/pack/folder.hpp"
#include "harness/probes/pack/pack.hpp"
#include "kernels/support/errors.hpp"

namespace muonbench {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

// Without what the runner fills in.
json comparable(json event) {
  for (const char* key : {"case", "device", "library", "cache_bytes"})
    (event.contains("setup") ? event["setup"] : event).erase(key);
  return event;
}

/// The events that a scenario starts with. A kernel reads only some settings, so those are apart.
struct Opening {
  json events = json::array();
  json settings = json::object();

  explicit Opening(const json& given) {
    for (const json& one : given) {
      json& event = events.emplace_back(comparable(one));
      if (event.at("do") == "prepare") {
        take_settings(event, "arguments");
        return;
      }
      if (event.contains("setup") && event["setup"].at("settings").is_object())
        take_settings(event["setup"]["settings"], "settings");
    }
  }

  // With the two that are all that a class sees of the precision and, if it has no argument for the
  // steps, of the coefficients.
  void take_settings(json& owner, const char* key) {
    settings = std::exchange(owner.at(key), json());
    settings["coefficient_set"] = std::exchange(owner.at("coefficient_set"), json());
    settings["is_tf32"] = settings.at("precision") == "tf32";
    json rows = settings.value("coefficients", json::array());
    rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
    settings["distinct_coefficients"] = rows;
  }
};

void with_remedy(const std::string& remedy, const std::function<void()>& read) {
  try {
    read();
  } catch (const json::exception&) {
    throw std::runtime_error("not judged: the folder is damaged; " + remedy);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("not judged: {}; {}", error.what(), remedy));
  }
}

}  // namespace

PlayedPack::PlayedPack(const fs::path& folder) {
  with_remedy("copy the whole folder again, or make a new one with --pack", [&] {
    files_ = pack::check_seal(folder / "pack.json", {"flags.json"});
    pack::read_json(folder / "flags.json").get_to(pack_flags_);
  });
  const fs::path results = folder / "results";
  with_remedy("let run.py play the pack to its end, and copy the whole folder back", [&] {
    if (!fs::exists(results / "seal.json"))
      throw std::runtime_error(folder.string() + " holds no finished results");
    append(files_, pack::check_seal(results / "seal.json", {"answers.json", "values.npy"}));
    json answers = pack::read_json(results / "answers.json");
    if (answers.at("pack") != pack::read_json(folder / "pack.json").at("checksums"))
      throw std::runtime_error(results.string() + " comes from another pack");
    answers.at("flags").get_to(runner_flags_);
    const TensorFile values(results / "values.npy");
    values_ = values.read(values.entries().at(0));
    for (json& scenario : answers.at("scenarios")) {
      Opening opening(scenario.at("events"));
      scenario["settings"] = std::move(opening.settings);
      played_.emplace(std::move(opening.events), std::move(scenario));
    }
  });
}

void PlayedPack::lack() {
  has_lacked_ = true;
  throw std::runtime_error("the pack does not hold this case as this kernel needs it");
}

void PlayedPack::open(const json& opening) {
  const Opening wanted(opening);
  const auto [first, last] = played_.equal_range(wanted.events);
  const auto found = std::find_if(first, last, [&](const auto& entry) {
    const json& scenario = entry.second;
    return std::ranges::all_of(scenario.at("reads"), [&](const json& name) {
      const auto key = name.get<std::string>();
      return scenario.at("settings").value(key, json()) == wanted.settings.value(key, json());
    });
  });
  if (found == last) lack();
  current_ = &found->second;
  next_event_ = 0;
}

Worker::Answer PlayedPack::answer_to(const json& event) {
  const std::size_t at = next_event_++;
  if (at >= current_->at("answers").size()) lack();
  if (event.contains("case") && comparable(event) != comparable(current_->at("events").at(at)))
    lack();
  const json& fields = current_->at("answers").at(at);
  const auto first = fields.value("first_value", std::size_t{0});
  const auto count = fields.value("values", std::size_t{0});
  if (first > values_.size() || count > values_.size() - first) lack();
  const auto values = std::span(values_).subspan(first, count);
  return {fields, {values.begin(), values.end()}};
}

std::vector<Worker::Answer> PlayedPack::play(const Worker::Scenario& scenario) {
  const json events = mapped(scenario.events, pack::fields_of);
  const json& what = events.front().at("do");
  // A script is written for a failure, which the runner knows nothing of.
  if (what == "outline" || what == "script") return {{{{"text", ""}}, {}}};
  if (what == "hold") {
    held_ = events.front();
    return {{json::object(), {}}};
  }
  if (what == "prepare") {
    open(json::array({held_, events.front()}));
    if (Worker::Answer held = answer_to(held_); is_refusal(held.fields)) return {std::move(held)};
  } else if (!events.front().contains("case")) {
    open(events);
  }
  std::vector<Worker::Answer> answers;
  for (const json& event : events) {
    if (is_refusal(answers.emplace_back(answer_to(event)).fields)) break;
  }
  return answers;
}

}  // namespace muonbench
