#include "harness/sweep/implementation.hpp"

#include <array>

#include "harness/sweep/axis_values.hpp"
#include "kernels/support/errors.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {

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
    if (!is_file(base / file))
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
  if (text.ends_with(".so") || text.find(".so.") != std::string_view::npos) {
    const std::filesystem::path path = existing(text);
    return {Kind::library, path.filename().string(), path};
  }
  std::vector<std::string> choices = names_in(peers());
  choices.insert(choices.begin(), "builtin");
  choices.insert(choices.end(), {"FILE.py:FUNCTION", "LIBRARY.so"});
  reject_name("implementation", text, choices);
}

}  // namespace muonbench
