#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace muonbench {

std::string_view trim(std::string_view text);
/// Keeps empty pieces.
std::vector<std::string_view> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& pieces, std::string_view separator);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);
/// Of ASCII letters, in any locale.
std::string lower_case(std::string_view text);
/// With plain minus signs, quotes and spaces for the typographic ones of papers and web pages.
std::string ascii_punctuation(std::string_view text);

/// The whole text as a finite number, in any locale.
std::optional<double> to_number(std::string_view text);
std::optional<std::int64_t> to_integer(std::string_view text);

/// The shortest text that reads back as `value`: 0.5, 1e4, 1e-7.
std::string number_text(double value);
std::string bytes_text(double bytes);

/// With control characters escaped, so that it stays on one line and cannot drive a terminal.
std::string printable(std::string_view text);
/// At most `bytes` of its start, and never half of a UTF-8 character.
std::string_view start_of(std::string_view text, std::size_t bytes);
/// In quotes, and cut short if it is long: for users' text inside a message.
std::string in_quotes(std::string_view text);

/// 12 hexadecimal digits of the FNV-1a hash, the same on every machine.
std::string short_hash(std::string_view text);

}  // namespace muonbench
