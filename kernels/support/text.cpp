#include "kernels/support/text.hpp"

#include <array>
#include <charconv>
#include <cmath>

#include <boost/algorithm/string.hpp>
#include <boost/locale/utf.hpp>
#include <fmt/format.h>

namespace muonbench {
namespace {

template <class Number>
std::optional<Number> parse_whole(std::string_view typed) {
  const std::string plain = ascii_punctuation(typed);
  std::string_view text = trim(plain);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  Number value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc{} || end != text.end()) return std::nullopt;
  return value;
}

// C1 controls, line separators, and the marks that change the direction of what follows.
bool is_unicode_control(char32_t c) {
  return (c >= 0x80 && c <= 0x9F) || c == 0x61C || c == 0x200E || c == 0x200F ||
         (c >= 0x2028 && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069);
}

}  // namespace

std::string_view trim(std::string_view text) {
  return boost::trim_copy_if(text, boost::is_any_of(" \t\r\n"));
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  return boost::split(pieces, text, boost::is_from_range(separator, separator));
}

std::string join(const std::vector<std::string>& pieces, std::string_view separator) {
  return fmt::format("{}", fmt::join(pieces, separator));
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  return boost::replace_all_copy(std::string(text), from, to);
}

std::string lower_case(std::string_view text) {
  return boost::to_lower_copy(std::string(text), std::locale::classic());
}

std::string ascii_punctuation(std::string_view text) {
  constexpr auto replacements =
      std::to_array<std::pair<std::string_view, std::string_view>>({{"\uFEFF", ""},
                                                                    {"\u200B", ""},
                                                                    {"\u2212", "-"},
                                                                    {"\u2013", "-"},
                                                                    {"\u00A0", " "},
                                                                    {"\u2009", " "},
                                                                    {"\u202F", " "},
                                                                    {"\u201C", "\""},
                                                                    {"\u201D", "\""},
                                                                    {"\u2018", "'"},
                                                                    {"\u2019", "'"}});
  std::string plain(text);
  for (const auto& [from, to] : replacements) {
    if (plain.find(from) != std::string::npos) plain = replace_all(plain, from, to);
  }
  return plain;
}

std::optional<double> to_number(std::string_view text) {
  const auto value = parse_whole<double>(text);
  return value && std::isfinite(*value) ? value : std::nullopt;
}

std::optional<std::int64_t> to_integer(std::string_view text) {
  return parse_whole<std::int64_t>(text);
}

std::string number_text(double value) {
  const auto written = [&](std::chars_format format) {
    std::string text(400, '\0');  // 1e308 in full
    text.resize(std::to_chars(text.data(), text.data() + text.size(), value, format).ptr -
                text.data());
    return text;
  };
  std::string fixed = written(std::chars_format::fixed);
  const std::string scientific = written(std::chars_format::scientific);
  const auto e = scientific.find('e');
  if (e == std::string::npos) return fixed;
  const std::string tidy =
      scientific.substr(0, e + 1) + std::to_string(std::stoi(scientific.substr(e + 1)));
  return tidy.size() < fixed.size() ? tidy : fixed;
}

std::string bytes_text(double bytes) {
  if (bytes < 1024) return fmt::format("{:.0f} B", bytes);
  for (const char* unit : {"KiB", "MiB", "GiB", "TiB"}) {
    bytes /= 1024;
    if (bytes < 1024) return fmt::format("{:.1f} {}", bytes, unit);
  }
  return fmt::format("{:.3g} TiB", bytes);
}

std::string printable(std::string_view text) {
  using Utf8 = boost::locale::utf::utf_traits<char>;
  std::string result;
  for (const char* at = text.begin(); at != text.end();) {
    const char* start = at;
    const char32_t c = Utf8::decode(at, text.end());
    if (c < 0x20 || c == 0x7F || c > 0x10FFFF) {  // the last is a byte that is not UTF-8
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(*start));
      at = start + 1;
    } else if (is_unicode_control(c)) {
      result += fmt::format("\\u{:04x}", static_cast<unsigned>(c));
    } else {
      result.append(start, at);
    }
  }
  return result;
}

std::string_view start_of(std::string_view text, std::size_t bytes) {
  while (bytes > 0 && bytes < text.size() &&
         (static_cast<unsigned char>(text[bytes]) & 0xC0U) == 0x80U)
    --bytes;
  return text.substr(0, bytes);
}

std::string in_quotes(std::string_view text) {
  constexpr std::size_t longest = 80;
  return fmt::format("'{}{}'", printable(start_of(text, longest)),
                     text.size() > longest ? "..." : "");
}

std::string short_hash(std::string_view text) {
  std::uint64_t hash = 0xCBF29CE484222325U;
  for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001B3U;
  return fmt::format("{:012x}", (hash ^ (hash >> 48U)) & 0xFFFFFFFFFFFFU);
}

}  // namespace muonbench
