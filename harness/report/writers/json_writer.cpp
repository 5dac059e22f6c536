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

// Bencher refuses a context without `caches`.
Json gbench_context(const RunContext& context) {
  Json caches = Json::array();
  for (const ReportedDevice& device : context.devices) {
    caches.push_back({{"type", "Unified"},
                      {"level", device.kind.ends_with("cpu") ? 3 : 2},
                      {"size", device.cache_bytes},
                      {"num_sharing", device.processors}});
  }
  return {{"date", context.date},
          {"executable", context.command.empty() ? "muonbench" : context.command.front()},
          {"num_cpus", context.threads},
          {"caches", caches},
          {"muonbench_version", context.version},
          {"muonbench_commit", context.commit}};
}

/// One entry a case, with its median: readers that plot a history take each entry for a series.
class GbenchWriter final : public TextWriter {
 public:
  using TextWriter::TextWriter;

  void begin(const RunContext& context) override {
    out_ << "{\n\"context\": " << json_text(gbench_context(context)) << ",\n\"benchmarks\": [";
  }

  void add(const ReportRow& row) override {
    // Bencher reads only the name and the time, so a failed case would pass for a fast one.
    const auto median = row.time_ms.median;
    if (!median || !row.is_sound()) return;
    Json entry{{"name", row.id},
               {"family_index", rows_},
               {"per_family_instance_index", 0},
               {"run_name", row.id},
               {"run_type", "iteration"},
               {"repetitions", 1},
               {"repetition_index", 0},
               {"threads", 1},
               {"iterations", std::max<std::size_t>(1, row.time_ms.samples.size())},
               {"real_time", 1e6 * *median},
               {"cpu_time", 1e6 * *median},
               {"time_unit", "ns"}};  // compare.py prints whole numbers
    for (const auto& [name, value] : {std::pair{"tflops", row.tflops},
                                      {"gbps", row.gbps},
                                      {"polar_error", row.accuracy.polar_error},
                                      {"arithmetic_error", row.accuracy.arithmetic_error}}) {
      if (value) entry[name] = *value;
    }
    out_ << (rows_++ == 0 ? "\n" : ",\n") << json_text(entry);
  }

  void finish(const Ending& /*ending*/) override { out_ << "\n]\n}\n"; }
};

}  // namespace

std::unique_ptr<ReportWriter> json_writer(std::ostream& out) {
  return std::make_unique<JsonWriter>(out);
}

std::unique_ptr<ReportWriter> gbench_writer(std::ostream& out) {
  return std::make_unique<GbenchWriter>(out);
}

}  // namespace muonbench
