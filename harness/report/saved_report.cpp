#include "harness/report/saved_report.hpp"

#include <cerrno>
#include <cstring>
#include <fstream>
#include <set>

#include "harness/support/text_file.hpp"
#include "kernels/support/errors.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

// Discarded if the text is not JSON.
Json parse(const std::string& text) {
  check_nesting(text);
  return Json::parse(text, nullptr, false);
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
  const auto is_words = [](const Json& list) {
    return list.is_null() || (list.is_array() && std::ranges::all_of(list, &Json::is_string));
  };
  if (!member_of(row, "id").is_string() || !member_of(row, "status").is_string())
    throw InputError("a case lacks its id or its status");
  const Json& shape = member_of(row, "shape");  // a whole model has none
  if ((!shape.is_null() && (!shape.is_array() || shape.size() != 2)) ||
      !is_words(member_of(row, "warnings")) || !is_words(member_of(row, "advice"))) {
    throw InputError("case {}: its shape is not [rows, cols], or its warnings are not text",
                     in_quotes(row["id"].get<std::string>()));
  }
  writer.add(record_from<ReportRow>(row));
}

// A head, then one case a line. A kill can leave the last line unfinished.
void read_partial(const Json& head, std::istream& file, ReportWriter& writer) {
  check_head(head);
  writer.begin(record_from<RunContext>(head["context"]));
  int number = 1;
  for (std::string line; std::getline(file, line);) {
    const Json row = parse(line);
    if (row.is_discarded() && file.eof()) break;
    in_context(fmt::format("line {}", ++number), [&] { add_row(row, writer); });
  }
  writer.finish({.complete = false});
}

void read_whole(const Json& report, ReportWriter& writer) {
  if (report.is_discarded()) throw InputError("this is not valid JSON, or it was cut short");
  check_head(report);
  if (!report.contains("cases") || !report["cases"].is_array() ||
      !report.value("complete", Json()).is_boolean()) {
    throw InputError("the report lacks its 'cases' or its 'complete'");
  }
  writer.begin(record_from<RunContext>(report["context"]));
  for (const Json& row : report["cases"]) add_row(row, writer);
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

void read_report(const std::filesystem::path& path, ReportWriter& writer) {
  in_context(path.string(), [&] {
    std::ifstream file(path, std::ios::binary);
    std::string text;
    std::getline(file, text);
    if (!file.is_open() || file.bad()) throw InputError("cannot read it: {}", std::strerror(errno));
    if (const Json head = parse(text); head.is_object() && !head.contains("cases"))
      return read_partial(head, file, writer);
    text.append("\n").append(std::istreambuf_iterator<char>(file), {});
    return read_whole(parse(text), writer);
  });
}

SavedReport SavedReport::load(const std::filesystem::path& path) {
  SavedReport report;
  Collector collector(report);
  read_report(path, collector);
  return report;
}

void SavedReport::write_to(ReportWriter& writer) const {
  writer.begin(context);
  for (const ReportRow& row : rows) writer.add(row);
  writer.finish(ending);
}

}  // namespace muonbench
