#include "harness/report/saved_report.hpp"

#include <cerrno>
#include <cstring>
#include <fstream>
#include <iostream>
#include <set>
#include <sstream>

#include "harness/support/text_file.hpp"
#include "kernels/support/errors.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

// Of text that is not valid JSON, and whose first line has the number `first_line`.
[[noreturn]] void reject_syntax(const std::string& text, std::ptrdiff_t first_line) {
  std::istringstream stream(text);
  std::vector<std::string> keys;
  const auto follow_keys = [&](int depth, Json::parse_event_t event, const Json& parsed) {
    if (event == Json::parse_event_t::key) {
      keys.resize(depth - 1);
      keys.push_back(parsed.get<std::string>());
    }
    return true;
  };
  std::ignore = Json::parse(stream, follow_keys, false);
  std::erase(keys, "");
  const std::string_view read = std::string_view(text).substr(
      0, stream.eof() ? text.size() : static_cast<std::size_t>(stream.tellg()));
  throw InputError(
      "line {}{}: this is not valid JSON{}",
      first_line + std::ranges::count(read.substr(0, read.find_last_not_of(" \r\n")), '\n'),
      keys.empty() ? "" : ", at or after the field " + in_quotes(join(keys, ".")),
      stream.eof() ? ", or it was cut short" : "");
}

// Discarded if the text is not JSON.
Json parse(const std::string& text) {
  check_nesting(text);
  return Json::parse(text, nullptr, false);
}

// Other commands write JSON with the same head.
[[noreturn]] void reject_other_document(const Json& document) {
  const std::vector<std::string> words =
      record_from<RunContext>(member_of(document, "context")).command;
  const std::string command = words.size() > 1 ? lower_case(words[1]) : "";
  if (command != "coeffs" && command != "train")
    throw InputError("the report lacks its 'cases' or its 'complete'");
  throw InputError(
      "this is the JSON of 'muonbench {}', which has no cases; give a report of run or verify",
      command == "coeffs" && words.size() > 2 ? "coeffs " + words[2] : command);
}

void check_head(const Json& head) {
  if (!member_of(head, "context").is_object() ||
      !member_of(head, "schema_version").is_number_integer()) {
    throw InputError("this is not a muonbench report");
  }
  if (head["schema_version"] > schema_version) {
    throw InputError("it has schema version {}, which needs a newer muonbench",
                     json_text(head["schema_version"]));
  }
}

ReportRow checked_row(const Json& row, std::set<std::string>& earlier_ids) {
  const auto require = [&](bool holds, const char* field, const char* what) {
    if (!holds) throw InputError("its field '{}' is not {}", field, what);
  };
  for (const char* field : {"id", "status"})
    require(member_of(row, field).is_string(), field, "text");
  const Json& shape = member_of(row, "shape");  // a whole model has none
  require(shape.is_null() || (shape.is_array() && shape.size() == 2), "shape", "[rows, cols]");
  for (const char* field : {"warnings", "advice"}) {
    const Json& list = member_of(row, field);
    require(list.is_null() || (list.is_array() && std::ranges::all_of(list, &Json::is_string)),
            field, "a list of strings");
  }
  auto checked = record_from<ReportRow>(row);
  if (!earlier_ids.insert(checked.id).second)
    throw InputError("two cases have the id {}", in_quotes(checked.id));
  return checked;
}

// A head, then one case a line. A kill can leave the last line unfinished.
SavedReport read_partial(const Json& head, std::istream& file) {
  check_head(head);
  SavedReport report{.context = record_from<RunContext>(head["context"])};
  std::set<std::string> ids;
  int number = 2;
  for (std::string line; std::getline(file, line); ++number) {
    const Json row = parse(line);
    if (row.is_discarded() && file.eof()) break;
    if (row.is_discarded()) reject_syntax(line, number);
    in_context(fmt::format("line {}", number),
               [&] { report.rows.push_back(checked_row(row, ids)); });
  }
  return report;
}

SavedReport read_whole(const std::string& text) {
  const Json document = parse(text);
  if (document.is_discarded()) reject_syntax(text, 1);
  check_head(document);
  if (!member_of(document, "cases").is_array() || !member_of(document, "complete").is_boolean())
    reject_other_document(document);
  std::vector<ReportRow> rows;
  for (std::set<std::string> ids; const Json& row : document["cases"])
    in_context(fmt::format("case {}", rows.size() + 1),
               [&] { rows.push_back(checked_row(row, ids)); });
  Json ending{{"complete", document["complete"]}};
  for (const auto& [name, value] : document.items()) {
    if (name != "schema_version" && name != "context" && name != "cases") ending[name] = value;
  }
  return {record_from<RunContext>(document["context"]), std::move(rows),
          record_from<Ending>(ending)};
}

SavedReport read_report(std::istream& file) {
  std::string text;
  if (file) std::getline(file, text);
  if (file.bad() || (file.fail() && !file.eof()))
    throw InputError("cannot read it: {}", std::strerror(errno));
  if (const Json head = parse(text);
      head.is_object() && head.contains("complete") && !head.contains("cases"))
    return read_partial(head, file);
  if (!file.eof()) text.append("\n").append(std::istreambuf_iterator<char>(file), {});
  if (trim(text).empty()) throw InputError("it is empty");
  return read_whole(to_utf8(text));
}

}  // namespace

SavedReport SavedReport::load(const std::filesystem::path& path) {
  if (path == "-") return in_context("standard input", [] { return read_report(std::cin); });
  std::ifstream file(path, std::ios::binary);
  return in_context(path.string(), [&] { return read_report(file); });
}

}  // namespace muonbench
