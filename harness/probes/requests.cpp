#include "harness/probes/requests.hpp"

#include <fmt/core.h>

#include "harness/run/runner.hpp"
#include "harness/sweep/expand.hpp"
#include "harness/sweep/options.hpp"
#include "harness/sweep/suite.hpp"
#include "kernels/support/errors.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

bool is_control(unsigned char c) { return c < 0x20 || c == 0x7F; }

// A list is split at commas, outside brackets, and its items are trimmed.
std::string pattern_for(const std::string& tensor) {
  std::string pattern;
  for (const char c : tensor) {
    const bool is_lost = is_control(c) || std::string_view(" ,()[]{}").find(c) != std::string::npos;
    if (c == '*' || c == '?' || c == '\\') pattern += '\\';
    pattern += is_lost ? '?' : c;
  }
  return pattern;
}

}  // namespace

void set_option(Request& request, const std::string& option, const std::string& value) {
  request[option] = {{value}, "--" + option};
}

bool changes_case(const Request& request, const std::string& option, const OptionValue& value) {
  const auto ids_of = [](Request of) {
    of.erase("model");
    return mapped(expand(parse_sweeps(of)), &Case::id);
  };
  Request changed = request;
  changed[option] = value;
  try {
    return ids_of(changed) != ids_of(request);
  } catch (const InputError&) {
    return true;  // and it is refused where it is used
  }
}

Request without_inputs(Request request) {
  for (const char* option :
       {"shape", "input", "input-scale", "tensors", "model", "iterations", "parallel",
        "partition-dim", "muon-params", "fallback-params", "filter", "max-error-ratio"})
    request.erase(option);
  return request;
}

void fit_shapes_to_split(Request& request) {
  const RoutingRules rules = parse_sweeps(request).front().settings.routing;
  for (std::string& shape : request.at("shape").values) shape = shape_to_split(shape, rules);
}

std::vector<Request> reshapings(const Request& request, const Case& c, const Request& flags,
                                Index largest_multiple) {
  std::vector<Request> all;
  if (flags.contains("shape") || request.contains("filter") || c.input->file) return all;
  for (Index multiple = 8; multiple <= largest_multiple; multiple *= 2) {
    Request rounded = request;
    for (std::string& shape : rounded.at("shape").values) {
      std::vector<Index> dims = parse_shape(shape);
      for (Index& side : std::span(dims).last(std::min<std::size_t>(2, dims.size())))
        side = round_up(side, multiple);
      shape = dims_text(dims);
    }
    if (rounded.at("shape").values != (all.empty() ? request : all.back()).at("shape").values)
      all.push_back(std::move(rounded));
  }
  return all;
}

std::vector<Case> cases_of(const Request& request, Devices& devices) {
  std::vector<Sweep> sweeps = parse_sweeps(request);
  devices.resolve_all(sweeps);
  return expand(sweeps);
}

Result run_alone(const Case& c, Bench& bench) {
  Result result{.c = c};
  run_cases({c}, bench, {.finished = [&](const Result& finished) { result = finished; }});
  return result;
}

std::string shell_word(std::string_view text) {
  constexpr std::string_view plain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,:/=";
  if (!text.empty() && text.find_first_not_of(plain) == std::string_view::npos)
    return std::string(text);
  if (printable(text) == text) return "'" + replace_all(text, "'", "'\\''") + "'";
  // Only this form of quoting can be shown on a terminal and still hold any byte.
  std::string word = "$'";
  for (const char c : text) {
    word += plain.find(c) != std::string_view::npos
                ? std::string(1, c)
                : fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
  }
  return word + "'";
}

std::vector<std::string> flag_words(const Request& request) {
  std::vector<std::string> words;
  for (const SweepOption& option : sweep_options()) {
    const auto given = request.find(option.name);
    if (given == request.end()) continue;
    for (const std::string& value : given->second.values) {
      const bool is_switch = option.value_name.empty();
      words.push_back(fmt::format(
          "--{}{}", is_switch && !row_named(truth_names, "choice", value).value ? "no-" : "",
          option.name));
      if (!is_switch) words.push_back(value);
    }
  }
  return words;
}

std::string flags_text(const Request& request) {
  return join(mapped(flag_words(request), shell_word), " ");
}

std::string flags_text(Request request, const Case& c) {
  std::erase_if(request, [&](const auto& entry) {
    return !row_named(sweep_options(), "flag", entry.first).scope.covers(c);
  });
  if (const auto tensor = c.input->tensor()) set_option(request, "tensors", pattern_for(*tensor));
  return flags_text(request);
}

}  // namespace muonbench
