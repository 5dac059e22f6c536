#pragma once

#include <array>
#include <string>
#include <string_view>

#include "muonbench/spec/split.hpp"

namespace muonbench {

/// The splits whose sizes a model's description gives. Where a tensor has several, the first wins.
inline constexpr auto split_kinds = std::to_array<std::string_view>({"heads", "qkv", "swiglu"});

/// `4`, `2048+512+512` or `interleaved:512+128+128`. Among sizes, `3x64` is 64+64+64.
Split parse_split(std::string_view text);
std::string split_text(const Split& split);

/// What --split asks for: sizes, or some of `split_kinds`.
struct SplitChoice {
  Split sizes{};
  std::vector<std::string_view> kinds{};

  static SplitChoice parse(std::string_view text);
  [[nodiscard]] std::string text() const;
};

}  // namespace muonbench
