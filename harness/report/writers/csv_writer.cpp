#include <ostream>
#include <set>

#include "harness/report/row/columns.hpp"
#include "harness/report/writers/writer.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

std::string cell(const Column& column, const Json& value) {
  if (value.is_null()) return "";
  if (value.is_string()) return csv_cell(value.get<std::string>());
  if (value.is_primitive()) return json_text(value);
  if (value.is_object() || std::ranges::any_of(value, &Json::is_structured))
    return csv_cell(json_text(value));
  const auto items = mapped(value, [](const Json& item) {
    return item.is_string() ? item.get<std::string>() : json_text(item);
  });
  if (column.name == "shape") return csv_cell(join(items, "x"));
  return csv_cell(join(items, column.name == "advice" ? " | " : " "));
}

// Fields that a join or a comparison adds to the rows, as the context announces.
std::vector<Column> columns_for(const RunContext& context) {
  std::vector<Column> all(columns().begin(), columns().end());
  if (!context.machines.is_null()) all.push_back({"", "machine"});
  if (context.baseline) {
    for (const char* name : {"verdict", "ratio", "low", "high", "raw_ratio", "yardstick_ratio",
                             "baseline_ms", "measurements", "problem", "detail", "time_skipped",
                             "accuracy_skipped", "counts_compared"})
      all.push_back({"comparison", name});
  }
  return all;
}

class CsvWriter final : public TextWriter {
 public:
  using TextWriter::TextWriter;

  void begin(const RunContext& context) override {
    columns_ = columns_for(context);
    for (const Column& column : columns_) known_.emplace(column.group, column.name);
    write_line([](const Column& column) { return column.flat_name(); }, "other_fields");
  }
  void add(const ReportRow& row) override {
    const Json fields = json_of(row);
    const Json others = other_fields(fields);
    write_line([&](const Column& column) { return cell(column, column.in(fields)); },
               others.is_null() ? "" : csv_cell(json_text(others)));
  }

 private:
  // What a later release wrote, and this one has no column for.
  [[nodiscard]] Json other_fields(const Json& row) const {
    Json others;
    for (const auto& [name, value] : row.items()) {
      if (value.is_null() || known_.contains({"", name})) continue;
      if (!value.is_object()) {
        others[name] = value;
        continue;
      }
      for (const auto& [inner, part] : value.items()) {
        if (!part.is_null() && !known_.contains({name, inner})) others[name][inner] = part;
      }
    }
    return others;
  }

  void write_line(const std::function<std::string(const Column&)>& text_of,
                  const std::string& last) {
    for (const Column& column : columns_) {
      if (column.name != "samples" && column.name != "against") out_ << text_of(column) << ',';
    }
    out_ << last << "\r\n";
  }

  std::vector<Column> columns_;
  std::set<std::pair<std::string_view, std::string_view>> known_;
};

}  // namespace

std::unique_ptr<ReportWriter> csv_writer(std::ostream& out) {
  return std::make_unique<CsvWriter>(out);
}

}  // namespace muonbench
