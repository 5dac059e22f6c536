#include "harness/sweep/suite.hpp"

#include "harness/support/data_files.hpp"
#include "harness/sweep/options.hpp"
#include "harness/sweep/toml_request.hpp"
#include "kernels/support/errors.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

namespace fs = std::filesystem;

// A value as it would be typed after the flag.
std::string flag_text(const toml::node& node) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* whole = node.as_integer()) return std::to_string(whole->get());
  if (const auto* number = node.as_floating_point()) return number_text(number->get());
  if (const auto* truth = node.as_boolean()) return truth->get() ? "yes" : "no";
  const auto* list = node.as_array();
  if (list == nullptr) throw InputError("expected text, a number or a list");
  return "[" + join(mapped(*list, flag_text), ", ") + "]";
}

std::vector<std::string> values_of(const SweepOption& option, const toml::node& node) {
  const auto* list = node.as_array();
  if (list == nullptr || (!option.is_axis() && !option.is_repeatable())) return {flag_text(node)};
  if (list->empty()) throw InputError("the list is empty");
  // A list of numbers, or of rows of numbers, is one coefficient set and not several.
  const auto* first_row = list->front().as_array();
  if (option.name == "coeffs" &&
      (list->front().is_number() ||
       (first_row != nullptr && !first_row->empty() && first_row->front().is_number()))) {
    return {flag_text(node)};
  }
  return mapped(*list, flag_text);
}

void add_option(Request& request, std::string_view key, const toml::node& node,
                const fs::path& path) {
  const std::string line = fmt::format("{}:{}", path.string(), node.source().begin.line);
  in_context(line, [&] {
    const SweepOption& option = row_named(sweep_options(), "key", key);
    request[std::string(option.name)] = {
        values_of(option, node), fmt::format("{}: {}", line, option.name), path.parent_path()};
  });
}

}  // namespace

Request request_in(const toml::table& sweep, const fs::path& path) {
  Request request;
  for (const auto& [key, node] : sweep) add_option(request, key, node, path);
  return request;
}

Suite load_suite(const std::string& name_or_path) {
  const DataFile file = read_data_file("suites", name_or_path);
  return parse_suite(file.text, file.path);
}

Suite parse_suite(std::string_view text, const fs::path& path) {
  const toml::table document = parse_toml(std::string(text), path, [](const std::string& word) {
    return find_row(sweep_options(), word) != nullptr;
  });
  Suite suite{path.stem().string(),
              document["description"].value_or(""),
              document["scored"].value_or(false),
              {}};
  Request shared;
  for (const auto& [key, node] : document) {
    if (key != "description" && key != "scored" && key != "sweep")
      add_option(shared, key, node, path);
  }
  const toml::node* sweeps = document.get("sweep");
  if (sweeps == nullptr) {
    if (shared.empty())
      throw InputError("{}: it is empty; give it an axis or a setting, such as steps = 5",
                       path.string());
    suite.sweeps = {shared};
    return suite;
  }
  if (!sweeps->is_array_of_tables()) {
    throw InputError("{}:{}: start each sweep with [[sweep]]", path.string(),
                     sweeps->source().begin.line);
  }
  for (const toml::node& table : *sweeps->as_array()) {
    suite.sweeps.emplace_back(request_in(*table.as_table(), path))
        .insert(shared.begin(), shared.end());
  }
  return suite;
}

}  // namespace muonbench
