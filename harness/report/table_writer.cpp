#include <map>
#include <ostream>
#include <set>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "harness/report/columns.hpp"
#include "harness/report/digest.hpp"
#include "harness/support/format.hpp"
#include "harness/support/text.hpp"
#include "harness/verify/verdict.hpp"

namespace muonbench {
namespace {

constexpr std::size_t line_width = 100;

std::string word(const Json& row, std::string_view name) {
  const Json& value = field(row, name);
  if (value.is_null()) return "-";
  return printable(value.is_string() ? value.get<std::string>() : json_text(value));
}

std::string sizes(const Json& list) {
  std::vector<std::string> parts;
  for (const Json& size : list) parts.push_back(json_text(size));
  return parts.empty() ? "scalar" : printable(join(parts, "x"));
}

std::string figure(const Json& value) {
  return figure_text(value.is_number() ? std::optional(value.get<double>()) : std::nullopt);
}

std::string figure(const Json& row, std::string_view name) { return figure(field(row, name)); }

std::string cut(const std::string& text, std::size_t width) {
  return text.size() <= width ? text : std::string(start_of(text, width - 1)) + "~";
}

std::string wrapped(const std::string& text, std::size_t indent) {
  std::string result;
  std::string line;
  for (const std::string_view piece : split(text, ' ')) {
    if (!line.empty() && indent + line.size() + piece.size() >= line_width) {
      result += std::string(indent, ' ') + std::exchange(line, "") + "\n";
      indent = std::max<std::size_t>(indent, 4);
    }
    line += (line.empty() ? "" : " ") + std::string(piece);
  }
  return result + std::string(indent, ' ') + line + "\n";
}

// What the rows under it have in common: all but the axes that have a column.
std::string heading(const Json& row) {
  const Json& shape = field(row, "shape");
  std::string size = shape.is_null() ? word(row, "model") : sizes(shape);
  if (field(row, "batch") > 1) size = word(row, "batch") + "x" + size;
  if (field(row, "coeffs").is_null() && size.starts_with("1x")) size.erase(0, 2);
  std::string text = fmt::format("{} on {}, {}, {}", word(row, "kernel"), word(row, "device"), size,
                                 word(row, "input"));
  if (!field(row, "tensor").is_null()) text += ": " + word(row, "tensor");
  if (!field(row, "normalize").is_null() && field(row, "normalize") != "frobenius")
    text += ", normalize=" + word(row, "normalize");
  if (!field(row, "recipe").is_null()) text += ", recipe " + word(row, "recipe");
  const std::string id = word(row, "id");
  for (const std::string_view part : split(id, '/')) {
    if (part.find('=') != std::string_view::npos && !part.starts_with("impl="))
      text += ", " + std::string(part);
  }
  return text;
}

bool is_dry_run(const Json& row) { return field(row, "reason") == "dry run"; }

std::string model_summary(const Json& row) {
  std::string text = word(row, "elements") + " parameters";
  if (field(row, "muon_elements") > 0)
    text += ", " + word(row, "muon_elements") + " of them Muon's";
  if (const Json& bytes = field(row, "state_bytes"); bytes.is_number())
    text += "; " + bytes_text(bytes.get<double>()) + " of state";
  if (field(row, "adamw_ratio").is_number() && field(row, "kernel") != "adamw")
    text += "; " + figure(row, "adamw_ratio") + " times AdamW's step";
  return wrapped(text, 6);
}

std::string breakdown_lines(const Json& row) {
  std::string lines;
  for (const Json& part : field(row, "breakdown")) {
    const Json shape = part.value("shape", Json());
    const Json time = part.value("time_ms", Json());
    lines += fmt::format("      {:<6} {:>5} {:<13} {:>12} elements{}\n",
                         printable(part.value("optimizer", "")), part.value("count", Index{0}),
                         shape.is_null() ? "tensors" : "x " + sizes(shape),
                         part.value("elements", Index{0}),
                         time.is_null() ? "" : fmt::format(" {:>8} ms", figure(time)));
  }
  return lines;
}

std::string routing_lines(const Json& row) {
  std::string lines;
  for (const Json& route : field(row, "routing")) {
    const Json reason = route.value("reason", Json());
    lines +=
        wrapped(printable(fmt::format("{} <- {} x {} ({}){}", route.value("optimizer", ""),
                                      route.value("count", Index{0}), route.value("name", ""),
                                      sizes(route.value("dims", Json::array())),
                                      reason.is_null() ? "" : ": " + reason.get<std::string>())),
                6);
  }
  return lines;
}

using Cells = std::array<std::string, 9>;

std::string line_of(const Cells& c, const std::string& status) {
  return fmt::format("{:<5} {:<21} {:>5} {:<16} {:>7} {:>6} {:>7} {:>7} {:>7} {}\n", c[0],
                     cut(c[1], 21), c[2], cut(c[3], 16), c[4], c[5], c[6], c[7], c[8], status);
}

Cells titles(const Json& row) {
  const bool matrix = !field(row, "coeffs").is_null();
  Cells cells{"dtype", "", "", "impl", "ms", "x ours", "GB/s", "", "arith"};
  if (matrix)
    cells = {"dtype",   "coeffs", "steps", "variant or impl", "ms", "x ours",
             "TFLOP/s", "polar",  "arith"};
  return cells;
}

Cells cells_of(const Json& row) {
  const bool matrix = !field(row, "coeffs").is_null();
  const auto if_matrix = [&](const std::string& text) { return matrix ? text : ""; };
  const Json& ratio = field(row, "time_ratio");
  return {word(row, "dtype") + (field(row, "emulated") == true ? "*" : ""),
          if_matrix(word(row, "coeffs")),
          if_matrix(word(row, "steps")),
          word(row, matrix && field(row, "impl") == "builtin" ? "variant" : "impl"),
          figure(row, "time_ms_median"),
          ratio.is_number() ? fmt::format("{:.2f}", ratio.get<double>()) : "-",
          figure(row, matrix ? "tflops" : "gbps"),
          if_matrix(figure(row, "polar_error")),
          figure(row, "arithmetic_error")};
}

class TableWriter final : public ReportWriter {
 public:
  TableWriter(std::ostream& out, bool colour) : out_(&out), colour_(colour) {}

  void begin(const Json& /*context*/) override {}

  void add(const Json& row) override {
    if (const std::string text = heading(row); text != heading_) {
      *out_ << (heading_.empty() ? "" : "\n") << painted(wrapped(text, 0), "1", colour_)
            << line_of(titles(row), "status");
      heading_ = text;
      explained_.clear();
    }
    const std::string status = word(row, "status");
    ++counts_[status];
    any_emulated_ = any_emulated_ || field(row, "emulated") == true;
    *out_ << line_of(cells_of(row), painted(status, colour_of(status), colour_));
    write_remarks(row);
    out_->flush();
  }

  void finish(const Json& ending) override {
    *out_ << '\n';
    if (any_emulated_)
      *out_ << "* emulated: the device only reproduces this type's rounding, so the time is not a "
               "native one\n";
    if (const std::string score = score_line(ending); !score.empty())
      *out_ << printable(score) << '\n';
    int total = 0;
    std::vector<std::string> parts;
    for (const auto& [name, status] : status_names) {
      const int count = counts_[std::string(name)];
      total += count;
      if (count > 0 || status == Status::pass || status == Status::fail)
        parts.push_back(fmt::format("{} {}", count, name));
    }
    *out_ << fmt::format("{}: {}{}\n", counted(total, "case"), join(parts, ", "),
                         ending.value("complete", false) ? "" : " (incomplete)");
    out_->flush();
  }

 private:
  static const char* colour_of(const std::string& status) {
    if (status == "pass") return "32";
    return status == "skipped" || status == "unverified" ? "33" : "31";
  }

  // A warning is explained once under each heading, and only named after that.
  void write_remarks(const Json& row) {
    if (!field(row, "model").is_null()) *out_ << model_summary(row);
    if (field(row, "breakdown").size() > 1) *out_ << breakdown_lines(row);
    if (const Json& bytes = field(row, "bytes_sent"); bytes.is_number()) {
      *out_ << wrapped(
          fmt::format("{} ms of compute and {} ms of communication; {} sent, from {} buffers",
                      figure(row, "compute_ms"), figure(row, "communication_ms"),
                      bytes_text(bytes.get<double>()), word(row, "mpi_buffers")),
          6);
    }
    if (is_dry_run(row)) {
      *out_ << routing_lines(row);
      *out_ << wrapped(fmt::format("dry run; needs {} on the device and {} on the host",
                                   bytes_text(field(row, "memory_device_bytes").get<double>()),
                                   bytes_text(field(row, "memory_host_bytes").get<double>())),
                       6);
    } else if (!field(row, "reason").is_null()) {
      *out_ << wrapped(word(row, "reason"), 6);
    }
    if (!field(row, "looks_like").is_null())
      *out_ << wrapped("This is " + word(row, "looks_like") + ".", 6);
    const Json& advice = field(row, "advice");
    for (std::size_t i = 0; const Json& warning : field(row, "warnings")) {
      const std::string name = printable(warning.get<std::string>());
      const bool is_new = explained_.insert(name + word(row, "coeffs")).second && i < advice.size();
      *out_ << wrapped(is_new ? name + ": " + printable(advice.at(i).get<std::string>()) : name, 6);
      ++i;
    }
  }

  std::ostream* out_;
  bool colour_;
  std::string heading_;
  std::set<std::string> explained_;
  std::map<std::string, int> counts_;
  bool any_emulated_ = false;
};

}  // namespace

std::unique_ptr<ReportWriter> table_writer(std::ostream& out, bool colour) {
  return std::make_unique<TableWriter>(out, colour);
}

}  // namespace muonbench
