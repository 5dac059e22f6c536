#include "harness/sweep/implementation.hpp"

#include <array>
#include <cctype>

#include "harness/sweep/axis_values.hpp"
#include "harness/sweep/elsewhere.hpp"
#include "kernels/support/errors.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

namespace fs = std::filesystem;

bool is_identifier(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c >= 0x80;
  });
}

// Its file is known only if it is in the current folder. A resumed run then notices an edit.
Implementation importable(std::string_view module, std::string_view name) {
  const std::string stem = replace_all(module, ".", "/");
  const fs::path file = is_file(stem + "/__init__.py") ? stem + "/__init__.py" : stem + ".py";
  return {.kind = Implementation::Kind::python,
          .name = fmt::format("{}:{}", module, name),
          .path = is_file(file) ? fs::absolute(file) : fs::path(),
          .function = std::string(name),
          .module = std::string(module)};
}

}  // namespace

std::span<const Peer> peers() {
  static constexpr std::array table{
      Peer{"pytorch", "torch.optim.Muon's recurrence, fused AdamW and SGD, eager Lion"},
      Peer{"pytorch-compiled", "the same rules through torch.compile"},
      Peer{"pytorch-unfused", "each operation rounded, as most trainers write it"},
      Peer{"pytorch-gram", "the Gram recurrence, eager or compiled, whichever is faster",
           Variant::gram},
  };
  return table;
}

Implementation Implementation::parse(std::string_view text, const std::filesystem::path& base) {
  if (folded(text) == "builtin") return {};
  if (const Peer* peer = find_row(peers(), text))
    return {.kind = Kind::peer, .name = std::string(peer->name), .variant = peer->variant};

  const auto existing = [&](std::string_view file) {
    if (base != elsewhere && !is_file(base / file))
      throw InputError("{}: there is no such file", (base / file).string());
    return std::filesystem::absolute(base / file);
  };
  if (const auto colon = text.rfind(".py:");
      colon != std::string_view::npos && colon + 4 < text.size()) {
    const std::filesystem::path path = existing(text.substr(0, colon + 3));
    const std::string function(text.substr(colon + 4));
    return {Kind::python, path.filename().string() + ":" + function, path, function};
  }
  if (text.ends_with(".py") || text.ends_with(".py:"))
    throw InputError("{} names no function; write FILE.py:FUNCTION", in_quotes(text));
  if (const auto parts = split(text, ':');
      parts.size() == 2 && !parts[1].empty() &&
      std::ranges::all_of(split(parts[0], '.'), is_identifier) && !is_file(base / text))
    return importable(parts[0], parts[1]);
  if (text.ends_with(".so") || text.find(".so.") != std::string_view::npos) {
    const std::filesystem::path path = existing(text);
    return {Kind::library, path.filename().string(), path};
  }
  std::vector<std::string> choices = names_in(peers());
  choices.insert(choices.begin(), "builtin");
  choices.insert(choices.end(), {"FILE.py:FUNCTION", "package.module:NAME", "LIBRARY.so"});
  reject_name("implementation", text, choices);
}

void Implementation::add_argument(std::string_view text) {
  const std::size_t equals = text.find('=');
  if (equals == std::string_view::npos || !is_identifier(text.substr(0, equals)))
    throw InputError("expected NAME=VALUE, found {}", in_quotes(text));
  if (kind != Kind::python) return;
  if (std::ranges::any_of(arguments, [&](const std::string& earlier) {
        return earlier.starts_with(text.substr(0, equals + 1));
      }))
    throw InputError("{} is given twice", in_quotes(text.substr(0, equals)));
  if (!arguments.empty()) name.pop_back();
  name += fmt::format("{}{})", arguments.empty() ? "(" : ", ", text);
  arguments.emplace_back(text);
}

}  // namespace muonbench
