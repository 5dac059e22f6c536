#include "harness/support/format.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>

#include <fmt/format.h>

#include "kernels/support/text.hpp"

namespace muonbench {

std::string aligned(const std::vector<Row>& rows, std::string_view alignments) {
  std::vector<std::size_t> widths(alignments.size());
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], printable(row[i]).size());
  }
  std::string text;
  for (const Row& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      if (widths[i] == 0) continue;
      line += alignments[i] == '<' ? fmt::format("{:<{}}  ", printable(row[i]), widths[i])
                                   : fmt::format("{:>{}}  ", printable(row[i]), widths[i]);
    }
    text += line.erase(line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

std::string percent_encoded(std::string_view text) {
  std::string result;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool plain =
        std::isalnum(byte) != 0 || std::string_view("-._~").find(c) != std::string_view::npos;
    result += plain ? std::string(1, c) : fmt::format("%{:02X}", byte);
  }
  return result;
}

std::string counted(std::size_t count, std::string_view one, std::string_view many) {
  if (many.empty()) return fmt::format("{} {}{}", count, one, count == 1 ? "" : "s");
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

std::string figure_text(std::optional<double> value) {
  if (!value) return "-";
  const double size = std::fabs(*value);
  if (size == 0) return "0";
  if (size < 0.01 || size >= 1e6) return fmt::format("{:.1e}", *value);
  return fmt::format("{:.{}f}", *value,
                     std::max(0, 2 - static_cast<int>(std::floor(std::log10(size)))));
}

std::string csv_cell(std::string_view text) {
  std::string cell;
  // A spreadsheet would run these as formulas, even after blanks.
  if (trim(text).find_first_of("=+-@") == 0 || text.find_first_of("\t\r") == 0) cell = "'";
  while (!text.empty()) {
    const std::size_t end = std::min(text.find_first_of("\t\r\n"), text.size());
    cell.append(printable(text.substr(0, end))).append(text.substr(end, 1));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  if (cell.find_first_of(",;\t\"\r\n") == std::string::npos) return cell;
  return "\"" + replace_all(cell, "\"", "\"\"") + "\"";
}

std::string painted(const std::string& text, const char* code, bool colour) {
  return colour && *code != '\0' ? fmt::format("\x1B[{}m{}\x1B[0m", code, text) : text;
}

}  // namespace muonbench
