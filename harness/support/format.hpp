#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Figures, counts, tables and notes as people read them.

namespace muonbench {

using Row = std::vector<std::string>;

/// Rows in columns. `alignments` has a '<' or a '>' for each; a column with no text is left out.
std::string aligned(const std::vector<Row>& rows, std::string_view alignments);

/// "1 step", "5 steps". `many` is for a plural that is not made with an s.
std::string counted(std::size_t count, std::string_view one, std::string_view many = "");

/// Three significant digits, in at most eight characters, or "-".
std::string figure_text(std::optional<double> value);

/// Text as a cell of a CSV file, which no spreadsheet runs and no terminal obeys. Tabs and line
/// breaks are kept, in quotes, and other control characters are escaped.
std::string csv_cell(std::string_view text);

/// As a part of a case's id.
std::string percent_encoded(std::string_view text);

/// In the terminal's colour of that SGR `code`, if there is one and `colour` is wanted.
std::string painted(const std::string& text, const char* code, bool colour);

/// Takes a line that the user should see. The harness itself prints none.
using Notify = std::function<void(const std::string&)>;

}  // namespace muonbench
