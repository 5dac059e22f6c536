#include <ostream>

#include "harness/report/writers/writer.hpp"

namespace muonbench {
namespace {

// One case a line, which suits diff and grep.
class JsonWriter final : public TextWriter {
 public:
  using TextWriter::TextWriter;

  void begin(const RunContext& context) override {
    out_ << "{\n\"schema_version\": " << std::to_string(schema_version)
         << ",\n\"context\": " << json_text(json_of(context)) << ",\n\"cases\": [";
  }
  void add(const ReportRow& row) override {
    out_ << (rows_++ == 0 ? "\n" : ",\n") << json_text(json_of(row));
  }
  void finish(const Ending& ending) override {
    out_ << "\n]";
    for (const Json fields = json_of(ending); const auto& [name, value] : fields.items())
      out_ << ",\n" << json_text(name) << ": " << json_text(value);
    out_ << "\n}\n";
  }
};

}  // namespace

std::unique_ptr<ReportWriter> json_writer(std::ostream& out) {
  return std::make_unique<JsonWriter>(out);
}

}  // namespace muonbench
