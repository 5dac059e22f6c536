#include <ostream>

#include <fmt/core.h>
#include <pugixml.hpp>

#include "harness/report/context.hpp"
#include "harness/report/writers/digest.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

// XML has no way to write most control characters, or U+FFFE and U+FFFF.
std::string legal(const std::string& text) {
  return replace_all(replace_all(printable(text), "\uFFFE", "\uFFFD"), "\uFFFF", "\uFFFD");
}

using Attributes = std::vector<std::pair<const char*, std::string>>;

pugi::xml_node with(pugi::xml_node element, const Attributes& attributes,
                    const std::string& text = "") {
  for (const auto& [name, value] : attributes)
    element.append_attribute(name) = legal(value).c_str();
  if (!text.empty()) element.text() = legal(text).c_str();
  return element;
}

std::string change_text(const Comparison& comparison) {
  if (!comparison.ratio) return "";
  return fmt::format("{} times the baseline's time{}", figure_text(comparison.ratio),
                     comparison.low ? " (" + interval_of(comparison) + ")" : "");
}

std::string listed(std::vector<std::string> remarks) {
  std::erase(remarks, "");
  return join(remarks, "; ");
}

// With a baseline a test fails where the gate does, so a result that was wrong before is a skip.
void add_test(pugi::xml_node suite, const ReportRow& row, bool has_baseline) {
  pugi::xml_node test =
      with(suite.append_child("testcase"),
           {{"classname", "muonbench." + row.kernel},
            {"name", row.id},
            {"time", fmt::format("{:.9f}", row.time_ms.median.value_or(0) / 1e3)}});
  const auto trouble = [&](const char* element, const std::string& type, const std::string& text) {
    with(test.append_child(element), {{"type", type}, {"message", text}}, text);
  };
  const Comparison& c = row.comparison;
  if (row.status == Status::error) {
    trouble("error", row.status_name(), row.reason);
  } else if (c.problem) {
    trouble("failure", name_of(problem_names, *c.problem),
            listed({outcome_of(row), c.detail, change_text(c)}));
  } else if (row.is_wrong() && !has_baseline) {
    trouble("failure", row.status_name(), row.reason);
  } else if (row.status != Status::pass) {
    with(test.append_child("skipped"), {{"message", row.reason}});
  } else if (const std::string remarks = listed(
                 {outcome_of(row), change_text(c), c.detail, row.reason, join(row.warnings, " ")});
             !remarks.empty()) {
    with(test.append_child("system-out"), {}, remarks);
  }
}

void write_junit(const Digest& digest, std::ostream& out) {
  pugi::xml_document document;
  with(document.append_child(pugi::node_declaration), {{"version", "1.0"}, {"encoding", "UTF-8"}});
  pugi::xml_node suite = document.append_child("testsuites").append_child("testsuite");
  pugi::xml_node properties = suite.append_child("properties");
  with(properties.append_child("property"),
       {{"name", "hardware"}, {"value", hardware_text(digest.context.devices)}});
  with(properties.append_child("property"), {{"name", "build"}, {"value", digest.build()}});

  double seconds = 0;
  for (const ReportRow& row : digest.rows) {
    add_test(suite, row, digest.context.baseline.has_value());
    seconds += row.time_ms.median.value_or(0) / 1e3;
  }
  // Otherwise a run that was cut short would look like one that passed.
  if (!digest.ending.complete) {
    add_test(suite,
             {.id = "the report is complete",
              .kernel = "report",
              .status = Status::error,
              .reason = "the run was interrupted or killed"},
             false);
  }

  const auto count = [&](const char* path) {
    return std::to_string(suite.select_nodes(path).size());
  };
  const Attributes totals{{"name", "muonbench"},
                          {"tests", count("testcase")},
                          {"failures", count("*/failure")},
                          {"errors", count("*/error")},
                          {"time", fmt::format("{:.9f}", seconds)}};
  with(suite.parent(), totals);
  with(with(suite, totals),
       {{"skipped", count("*/skipped")}, {"timestamp", replace_all(digest.context.date, "Z", "")}});
  document.save(out, "  ");
}

}  // namespace

std::unique_ptr<ReportWriter> junit_writer(std::ostream& out) {
  return digest_writer([&out](const Digest& digest) { write_junit(digest, out); });
}

}  // namespace muonbench
