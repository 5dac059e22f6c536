#include "harness/sweep/axis_values.hpp"

#include <numeric>
#include <set>

#include <fmt/format.h>

#include "harness/inputs/coefficients/sets.hpp"
#include "harness/support/text_file.hpp"
#include "kernels/state/tensor_header.hpp"
#include "kernels/support/errors.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {

std::vector<std::string> split_list(std::string_view text) {
  std::vector<std::string> items(1);
  int depth = 0;
  for (const char c : text) {
    if (c == '[' || c == '(') ++depth;
    if (c == ']' || c == ')') --depth;
    if (c == ',' && depth == 0) {
      items.emplace_back();
    } else {
      items.back() += c;
    }
  }
  for (std::string& item : items) item = trim(item);
  std::erase(items, "");
  if (items.empty()) throw InputError("the list is empty");
  return items;
}

std::vector<Index> parse_shape(std::string_view text) {
  std::string plain = ascii_punctuation(text);
  for (const char* times : {"X", "*", "\u00D7"}) plain = replace_all(plain, times, "x");
  const std::vector<std::string_view> pieces = split(plain, 'x');
  std::vector<Index> dims;
  for (const std::string_view piece : pieces) {
    const auto dim = to_integer(piece);
    if (!dim || *dim < 1 || pieces.size() > 3) {
      throw InputError(
          "{} is not a shape; write N, ROWSxCOLS or BATCHxROWSxCOLS with positive sizes",
          in_quotes(text));
    }
    // "1,024" would otherwise be the two shapes 1 and 24.
    if (trim(piece).starts_with('0'))
      throw InputError("{} starts with 0; write sizes without thousands separators",
                       in_quotes(text));
    dims.push_back(*dim);
  }
  in_context(in_quotes(text), [&] { return count_elements(dims); });
  return dims;
}

std::vector<int> parse_steps(std::string_view text) {
  const std::vector<std::string_view> ends = split(text, ':');
  const auto first = to_integer(ends.front());
  const auto last = to_integer(ends.back());
  if (ends.size() > 2 || !first || !last || *first < 0 || *last < *first) {
    throw InputError("{} is not a step count; write 5, or a rising range such as 3:8",
                     in_quotes(text));
  }
  if (*last > max_steps) throw InputError("{} steps is over the limit of {}", *last, max_steps);
  std::vector<int> steps(*last - *first + 1);
  std::iota(steps.begin(), steps.end(), static_cast<int>(*first));
  return steps;
}

Restarts parse_restarts(std::string_view text) {
  if (folded(text) == "auto") return std::nullopt;
  std::set<int> steps;
  std::string list = replace_all(text, "+", ",");
  std::erase_if(list, [](char c) { return c == '[' || c == ']'; });
  if (folded(text) == "none") return std::vector<int>{};
  for (const std::string_view item : split(list, ',')) {
    const auto step = to_integer(trim(item));
    if (!step || *step < 2 || *step > max_steps)
      throw InputError("expected auto, none, or steps from 2 to {} such as 3+5, found {}",
                       max_steps, in_quotes(text));
    steps.insert(static_cast<int>(*step));
  }
  return std::vector(steps.begin(), steps.end());
}

std::string restarts_text(const Restarts& restarts) {
  if (!restarts) return "auto";
  return restarts->empty() ? "none" : fmt::format("{}", fmt::join(*restarts, "+"));
}

CoefficientSet parse_coefficient_set(std::string_view text, const std::filesystem::path& base) {
  if (const CoefficientSet* set = find_row(coefficient_sets(), text)) return *set;
  for (const CoefficientSet& set : coefficient_sets()) {
    if (!set.alias.empty() && set.alias == folded(text)) return set;
  }
  const std::filesystem::path path = base / text;
  if (!is_file(path) && text.find_first_of("[(") != std::string_view::npos) {
    CoefficientSet set{"", parse_coefficients(text, "the pasted set")};
    set.name = set.id();
    return set;
  }
  if (to_number(text) && !is_file(path))
    throw InputError("put pasted coefficients in brackets, as in '[(3.4445, -4.7750, 2.0315)]'");
  if (!is_file(path) && text.find_first_of("./") == std::string_view::npos) {
    reject_name("coefficient set", text, names_in(coefficient_sets()));
  }
  return {path.filename().string(), parse_coefficients(read_text_file(path), path.string())};
}

DeviceChoice DeviceChoice::parse(std::string_view text) {
  const std::string name = folded(text);
  if (name == "cuda_sim") return {"cuda-sim"};
  if (name == "auto" || name == "cpu") return {name};
  const std::vector<std::string_view> parts = split(name, ':');
  const bool is_python = parts[0] == "torch" || parts[0] == "jax";
  if (!is_python && parts[0] != "cuda")
    reject_name("device", text, {"auto", "cpu", "cuda", "cuda:N", "torch:NAME", "jax:NAME"});
  constexpr std::string_view letters = "abcdefghijklmnopqrstuvwxyz_0123456789";
  if (is_python && (parts.size() < 2 || parts[1].empty() || to_integer(parts[1]) ||
                    parts[1].find_first_not_of(letters) != std::string_view::npos)) {
    throw InputError("{} needs the library's name for a device, as in torch:xpu or jax:tpu",
                     in_quotes(text));
  }
  const std::string kind = is_python ? fmt::format("{}:{}", parts[0], parts[1]) : "cuda";
  if (name == kind) return {kind};
  const auto ordinal = to_integer(name.substr(kind.size() + 1));
  // PyTorch keeps the number in a byte, so that its device 256 is its device 0.
  if (!ordinal || *ordinal < 0 || *ordinal > (parts[0] == "torch" ? 127 : 1023))
    throw InputError("{} needs a {}'s number, as in {}:0", in_quotes(text),
                     is_python ? "device" : "GPU", kind);
  return {kind, static_cast<int>(*ordinal)};
}

std::string DeviceChoice::name() const {
  return kind == "cuda" || ordinal != 0 ? fmt::format("{}:{}", kind, ordinal) : kind;
}

std::string DeviceChoice::library() const {
  const std::size_t colon = kind.find(':');
  return colon == std::string::npos ? "" : kind.substr(0, colon);
}

std::string DeviceChoice::name_in_library() const {
  if (is_cpu() && ordinal == 0) return "cpu";
  return fmt::format("{}:{}", split(kind, ':').back(), ordinal);
}

}  // namespace muonbench
