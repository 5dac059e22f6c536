#include <ostream>

#include "harness/report/writers/writer.hpp"

namespace muonbench {
namespace {

// One case a line, which suits diff and grep.
class JsonWriter final : public ReportWriter {
 public:
  explicit JsonWriter(std::ostream& out) : out_(&out) {}

  void begin(const RunContext& context) override {
    *out_ << "{\n\"schema_version\": " << std::to_string(schema_version)
          << ",\n\"context\": " << json_text(json_of(context)) << ",\n\"cases\": [";
  }
  void add(const ReportRow& row) override {
    *out_ << (std::exchange(is_first_, false) ? "\n" : ",\n") << json_text(json_of(row));
  }
  void finish(const Ending& ending) override {
    *out_ << "\n]";
    for (const Json fields = json_of(ending); const auto& [name, value] : fields.items())
      *out_ << ",\n" << json_text(name) << ": " << json_text(value);
    *out_ << "\n}\n";
  }

 private:
  std::ostream* out_;
  bool is_first_ = true;
};

}  // namespace

std::unique_ptr<ReportWriter> json_writer(std::ostream& out) {
  return std::make_unique<JsonWriter>(out);
}

}  // namespace muonbench
