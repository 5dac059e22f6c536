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

void add_row(const Json& row, ReportWriter& writer) {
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
            field, "a list of texts");
  }
  writer.add(record_from<ReportRow>(row));
}

// A head, then one case a line. A kill can leave the last line unfinished.
void read_partial(const Json& head, std::istream& file, ReportWriter& writer) {
  check_head(head);
  writer.begin(record_from<RunContext>(head["context"]));
  int number = 2;
  for (std::string line; std::getline(file, line); ++number) {
    const Json row = parse(line);
    if (row.is_discarded() && file.eof()) break;
    if (row.is_discarded()) reject_syntax(line, number);
    in_context(fmt::format("line {}", number), [&] { add_row(row, writer); });
  }
  writer.finish({.complete = false});
}

void read_whole(const std::string& text, ReportWriter& writer) {
  const Json report = parse(text);
  if (report.is_discarded()) reject_syntax(text, 1);
  check_head(report);
  if (!member_of(report, "cases").is_array() || !member_of(report, "complete").is_boolean())
    reject_other_document(report);
  writer.begin(record_from<RunContext>(report["context"]));
  for (int number = 1; const Json& row : report["cases"])
    in_context(fmt::format("case {}", number++), [&] { add_row(row, writer); });
  Json ending{{"complete", report["complete"]}};
  for (const auto& [name, value] : report.items()) {
    if (name != "schema_version" && name != "context" && name != "cases") ending[name] = value;
  }
  writer.finish(record_from<Ending>(ending));
}

class Collector final : public ReportWriter {
 public:
  explicit Collector(SavedReport& report) : report_(&report) {}

  void begin(const RunContext& context) override { report_->context = context; }
  void add(const ReportRow& row) override {
    if (!ids_.insert(row.id).second)
      throw InputError("two cases have the id {}", in_quotes(row.id));
    report_->rows.push_back(row);
  }
  void finish(const Ending& ending) override { report_->ending = ending; }

 private:
  SavedReport* report_;
  std::set<std::string> ids_;
};

}  // namespace

void read_report(std::istream& file, ReportWriter& writer) {
  std::string text;
  if (file) std::getline(file, text);
  if (file.bad() || (file.fail() && !file.eof()))
    throw InputError("cannot read it: {}", std::strerror(errno));
  if (const Json head = parse(text);
      head.is_object() && head.contains("complete") && !head.contains("cases"))
    return read_partial(head, file, writer);
  if (!file.eof()) text.append("\n").append(std::istreambuf_iterator<char>(file), {});
  if (trim(text).empty()) throw InputError("it is empty");
  read_whole(to_utf8(text), writer);
}

SavedReport SavedReport::load(const std::filesystem::path& path) {
  SavedReport report;
  Collector collector(report);
  in_context(path == "-" ? "standard input" : path.string(), [&] {
    std::ifstream file;
    if (path != "-") file.open(path, std::ios::binary);
    read_report(path == "-" ? std::cin : file, collector);
  });
  return report;
}

void SavedReport::write_to(ReportWriter& writer) const {
  writer.begin(context);
  for (const ReportRow& row : rows) writer.add(row);
  writer.finish(ending);
}

}  // namespace muonbench
