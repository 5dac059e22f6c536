#include "harness/support/text_file.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>

#include <unicode/ucnv.h>
#include <unicode/unistr.h>

#include "kernels/support/errors.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {

std::string to_utf8(std::string_view bytes) {
  UErrorCode status = U_ZERO_ERROR;
  const icu::StringPiece piece(bytes);
  const icu::UnicodeString decoded(
      piece.data(), piece.size(),
      ucnv_detectUnicodeSignature(piece.data(), piece.size(), nullptr, &status));
  std::string text;
  return decoded.tempSubString(decoded[0] == u'\uFEFF' ? 1 : 0).toUTF8String(text);
}

std::string plain_text(std::string_view pasted) {
  std::string text = ascii_punctuation(replace_all(pasted, "\r\n", "\n"));
  std::ranges::replace(text, '\r', '\n');
  std::erase(text, '\x1A');  // DOS's end of file

  std::string unfenced;
  for (const std::string_view line : split(text, '\n'))
    unfenced.append(line.starts_with("```") ? "" : line).push_back('\n');
  unfenced.pop_back();
  return unfenced;
}

std::string read_text_file(const std::filesystem::path& path, int mebibytes) {
  const std::streamsize limit = std::streamsize{mebibytes} << 20;
  return in_context(path.string(), [&] {
    std::ifstream file(path, std::ios::binary);
    std::string text(limit + 1, '\0');
    if (file) file.read(text.data(), limit + 1);
    if (!file.is_open() || file.bad()) throw InputError("cannot read it: {}", std::strerror(errno));
    if (file.gcount() > limit) throw InputError("it is larger than the limit of {} MiB", mebibytes);
    text.resize(file.gcount());
    text = to_utf8(text);
    if (text.find('\0') != std::string::npos)
      throw InputError("this is not a text file, or it is UTF-16 without a byte-order mark");
    return text;
  });
}

void check_nesting(std::string_view text) {
  int depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (in_string) {
      if (c == '\\') ++i;
      in_string = c != '"' && c != '\n';
    } else if (c == '"') {
      in_string = true;
    } else if (c == '[' || c == '{' || c == '(') {
      if (++depth > max_nesting) throw InputError("brackets nest more than {} deep", max_nesting);
    } else if (c == ']' || c == '}' || c == ')') {
      depth = std::max(0, depth - 1);
    }
  }
}

}  // namespace muonbench
