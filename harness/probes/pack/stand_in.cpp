#include "harness/probes/pack/stand_in.hpp"

#include <cstring>

#include "harness/probes/pack/folder.hpp"
#include "harness/support/interrupt.hpp"
#include "kernels/state/tensor_header.hpp"
#include "kernels/support/text.hpp"

namespace muonbench::pack {
namespace {

using nlohmann::json;

json mapping_of_every_option() {
  json parameters;
  for (const std::string_view option :
       split("lr weight-decay betas adam-eps momentum nesterov coeffs steps eps norm-factor "
             "variance-beta",
             ' '))
    parameters[option] = option;
  return {{"parameters", parameters},   {"defaults", json::object()}, {"fixed", json::array()},
          {"unmapped", json::object()}, {"others", json::array()},    {"has_other_numbers", false},
          {"takes_table", true}};
}

// The runner puts the class's own names and values in place of these. The rate is a power of two
// that no real number comes near, so any multiple of it shows its factor exactly.
json survey_of_marks() {
  const auto change = [](const std::string& use, bool is_switched_on) {
    return json{{"name", "<" + use + ">"}, {"value", is_switched_on}, {"use", use}};
  };
  return {
      {"names", json::array({"foreach", "fused"})},
      {"arguments",
       {{"<rate>", 0x1p200},
        {"weight_decay", 1.0},
        {"betas", json::array({"<own>", "<own>"})},
        {"eps", "<own>"},
        {"momentum", "<own>"}}},
      {"changes", {change("invented", true), change("invented", false), change("guessed", false)}},
      {"fixed", json::array()},
      {"rate", "<rate>"},
      {"decay", "weight_decay"},
      {"needs_closure", false},
      {"group_settings", json::array({"weight_decay", "betas", "eps", "momentum"})}};
}

std::size_t elements_read(const json& ids, const json& tensors) {
  std::size_t count = 0;
  for (const json& some : tensors) {
    for (const json& id : some.at("ids"))
      count += is_among(ids, id) ? count_elements(some.at("shape")) : 0;
  }
  return count;
}

template <class Word>
std::vector<Word> words_in(Bytes bytes) {
  std::vector<Word> words(bytes.size() / sizeof(Word));
  std::ranges::copy(bytes, std::as_writable_bytes(std::span(words)).begin());
  return words;
}

double truncated(double x, int bits) {
  const double unit = x == 0 ? 1 : std::ldexp(1, std::ilogb(x) - bits);
  return std::trunc(x / unit) * unit;
}

// Only the diagonal is looked at.
std::vector<float> diagonal_product(const Worker::Event& event, int operand_bits, int sum_bits) {
  const auto [rows, cols] = event.fields.at("shape").get<std::array<std::size_t, 2>>();
  const auto left = words_in<float>(event.arrays.at(0));
  const auto right = words_in<float>(event.arrays.at(1));
  std::vector<float> product(rows * rows);
  for (std::size_t row = 0; row < rows; ++row) {
    double sum = 0;
    for (std::size_t i = row * cols; i < (row + 1) * cols; ++i) {
      if (left[i] == 0) continue;
      sum = truncated(sum + truncated(left[i], operand_bits) * truncated(right[i], operand_bits),
                      sum_bits);
    }
    product[row * rows + row] = static_cast<float>(sum);
  }
  return product;
}

}  // namespace

Worker::Answer StandIn::answer_to(const Worker::Event& event,
                                  const Worker::Scenario& scenario) const {
  const json& what = event.fields.at("do");
  if (what == "signature" && kind != "function")
    return {{{"library", kind}, {"optimizer_names", json::array()}}, {}};
  if (what == "signature") {
    return {{{"library", "torch"},
             {"names", json::array()},
             {"fixed", json::array()},
             {"any_setting", true},
             {"arrays", nullptr}},
            {}};
  }
  if (what == "describe") return {{{"libraries", json::object()}}, {}};
  if (what == "mapping") return {mapping_of_every_option(), {}};
  if (what == "survey") return {survey_of_marks(), {}};
  if (what == "multiply") return {json::object(), diagonal_product(event, operand_bits, sum_bits)};
  Worker::Answer answer{{{"case", 0}, {"types", json::array()}}, {}};
  if (scenarios.back().outcome == "packed") answer.fields["types"].push_back("Tensor of int8");
  if (what == "read") {
    answer.values.resize(
        elements_read(event.fields.at("ids"), scenario.events.at(1).fields.at("tensors")));
  }
  return answer;
}

std::vector<Worker::Answer> StandIn::play(const Worker::Scenario& scenario) {
  throw_if_interrupted();
  const json& first = scenario.events.front().fields;
  if (first.at("do") != "prepare" && !first.contains("case")) scenarios.emplace_back();
  for (const Worker::Event& event : scenario.events)
    scenarios.back().events.push_back(keep_event(event));
  std::string& outcome = scenarios.back().outcome;
  if (first.value("use", "") == "guessed") {
    ++guesses;
    const bool is_unusual = std::exchange(unusual_guesses, unusual_guesses / 2) % 2 != 0;
    // A large tensor is tried only to see whether its state is packed.
    const json& shape = scenario.events.at(1).fields.at("tensors").front().at("shape");
    if (count_elements(shape) >= 4096)
      outcome = is_unusual ? "packed" : "not packed";
    else if (is_unusual)
      outcome = "declined";
  }
  if (outcome == "declined") return {{{{"unsupported", ""}}, {}}};
  return mapped(scenario.events,
                [&](const Worker::Event& event) { return answer_to(event, scenario); });
}

std::size_t StandIn::keep_event(const Worker::Event& event) {
  json fields = fields_of(event);
  const auto [entry, is_new] = events_by_text_.try_emplace(fields.dump(), events_.size());
  if (!is_new) return entry->second;
  for (const Bytes array : event.arrays)
    fields["arrays"].push_back(keep_array(array, fields.at("do") != "start"));
  events_.push_back(std::move(fields));
  return entry->second;
}

// A generator's values for a shape usually start with those for a smaller one, so both share them.
json StandIn::keep_array(Bytes array, bool holds_floats) {
  const auto words = words_in<std::uint32_t>(array);
  const std::size_t zeros = std::ranges::count(words, 0U);
  if (zeros >= words.size() - words.size() / 100) {
    json sparse{{"bytes", array.size()}, {"words", json::array()}};
    for (std::size_t i = 0; i < words.size(); ++i) {
      if (words[i] != 0) sparse["words"].push_back({i, words[i]});
    }
    return sparse;
  }
  const std::string start = fmt::format("{} {}", holds_floats, words.front());
  const auto [first, last] = arrays_by_start_.equal_range(start);
  auto shared = std::find_if(first, last, [&](const auto& entry) {
    const std::vector<std::byte>& kept = arrays_[entry.second].bytes;
    return std::memcmp(kept.data(), array.data(), std::min(kept.size(), array.size())) == 0;
  });
  if (shared == last) {
    shared = arrays_by_start_.emplace(start, arrays_.size());
    arrays_.push_back({{}, holds_floats});
  }
  std::vector<std::byte>& kept = arrays_[shared->second].bytes;
  if (kept.size() < array.size()) kept.assign(array.begin(), array.end());
  return {{"bytes", array.size()}, {"tensor", std::to_string(shared->second)}};
}

json StandIn::recording() const {
  json all{{"events", events_}};
  std::map<std::vector<std::size_t>, std::size_t> lists;
  for (const Recorded& scenario : scenarios) {
    const auto [list, is_new] = lists.try_emplace(scenario.events, lists.size());
    if (is_new) all["lists"].push_back(scenario.events);
    // Many devices are asked the same. These come last, so no scenario's number changes.
    if (!is_new && scenario.labels.value("for", "") == "device") continue;
    all["scenarios"].emplace_back(scenario.labels)["list"] = list->second;
  }
  return all;
}

void StandIn::write_arrays(std::ostream& out) const {
  std::vector<RawTensor> tensors;
  for (const auto& [bytes, holds_floats] : arrays_) {
    tensors.push_back({std::to_string(tensors.size()),
                       holds_floats ? "F32" : "I64",
                       {std::ssize(bytes) / (holds_floats ? 4 : 8)},
                       bytes});
  }
  write_safetensors(out, std::move(tensors), {});
}

}  // namespace muonbench::pack
