#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/support/errors.hpp"

// The first half of reading coefficients: each way of writing them is cut into rows of cells.

namespace muonbench {

struct TextRow {
  int line = 0;  ///< 0 where the format has no lines
  std::vector<std::string> cells;
};

class RowError : public InputError {
 public:
  RowError(int line_number, const std::string& cause)
      : InputError("{}", cause), line_(line_number) {}
  [[nodiscard]] int line() const { return line_; }

 private:
  int line_;
};

/// A number, written with a decimal point or a decimal comma.
std::optional<double> cell_number(std::string_view cell);

inline bool is_number(const std::string& cell) { return cell_number(cell).has_value(); }

/// Empty if the text is not a JSON object or list of objects; plain lists are bracket rows.
std::optional<std::vector<TextRow>> json_rows(std::string_view text);
/// Empty if no line opens a bracket on numbers. `text` has no comments.
std::optional<std::vector<TextRow>> bracket_rows(std::string_view text);
std::vector<TextRow> table_rows(std::string_view text);

}  // namespace muonbench
