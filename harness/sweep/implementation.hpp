#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

#include "muonbench/spec/newton_schulz.hpp"

namespace muonbench {

/// Whose kernel a case runs.
struct Implementation {
  enum class Kind : std::uint8_t { builtin, peer, python, library, saved };

  Kind kind = Kind::builtin;
  std::string name = "builtin";  ///< as reports show it: a file by its base name
  std::filesystem::path path{};
  std::string function{};
  Variant variant = Variant::standard;  ///< that another's kernel is taken to run

  /// `builtin`, a peer's name, `FILE.py:FUNCTION` or `LIBRARY.so`. A relative path starts at
  /// `base`.
  static Implementation parse(std::string_view text, const std::filesystem::path& base);
  [[nodiscard]] bool is_ours() const { return kind == Kind::builtin; }
};

struct Peer {
  std::string_view name;
  std::string_view summary;
  Variant variant = Variant::standard;
};

std::span<const Peer> peers();

}  // namespace muonbench
