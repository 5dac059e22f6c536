#include "harness/support/toml_text.hpp"

#include <algorithm>

#include "harness/support/text_file.hpp"
#include "kernels/support/errors.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

using IsKey = std::function<bool(const std::string&)>;

// Blanks a title above the first key.
void drop_title(std::string& text, const IsKey& is_key) {
  const auto start = text.find_first_not_of(" \t\r\n");
  if (start == std::string::npos) return;
  const std::string line = text.substr(start, text.find_first_of("\r\n", start) - start);
  const std::string first_word = line.substr(0, line.find_first_of(" \t:"));
  if (line.find_first_of("=[#") == std::string::npos && !(is_key && is_key(first_word))) {
    text.erase(start, line.size());
  }
}

// Python's round brackets become TOML's square ones, outside strings and comments.
void square_brackets(std::string& text) {
  char closer = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    char& c = text[i];
    if (closer != 0) {
      if (closer == '"' && c == '\\') ++i;
      if (c == closer) closer = 0;
    } else if (c == '"' || c == '\'' || c == '#') {
      closer = c == '#' ? '\n' : c;
    } else if (c == '(' || c == ')') {
      c = c == '(' ? '[' : ']';
    }
  }
}

void check_depth(std::string_view text) {
  check_nesting(text);
  // A dotted key nests without brackets.
  for (const std::string_view line : split(text, '\n')) {
    if (!trim(line).starts_with('#') && line.find(',') == std::string_view::npos &&
        std::ranges::count(line, '.') > max_nesting) {
      throw InputError("keys nest more than {} deep", max_nesting);
    }
  }
}

}  // namespace

toml::table parse_toml(const std::string& text, const std::filesystem::path& path,
                       const IsKey& is_key) {
  // The text as it is comes first, and each later reading repairs more. Of their errors, the one
  // that stands furthest down is the user's, and not a repair's.
  std::pair<toml::source_index, std::string> furthest;
  for (int repairs = 0; repairs <= 2; ++repairs) {
    std::string reading = repairs == 2 ? plain_text(text) : text;
    if (repairs > 0) drop_title(reading, is_key);
    if (repairs > 0) square_brackets(reading);
    in_context(path.string(), [&] { check_depth(reading); });
    try {
      return toml::parse(reading);
    } catch (const toml::parse_error& error) {
      if (error.source().begin.line >= furthest.first)
        furthest = {error.source().begin.line, std::string(error.description())};
    }
  }
  throw InputError("{}:{}: not valid TOML: {}", path.string(), furthest.first, furthest.second);
}

}  // namespace muonbench
