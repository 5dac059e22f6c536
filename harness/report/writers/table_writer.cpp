#include <map>
#include <ostream>
#include <set>

#include <fmt/format.h>

#include "harness/report/writers/digest.hpp"
#include "harness/support/format.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

constexpr std::size_t line_width = 100;

std::string word(const std::string& text) { return text.empty() ? "-" : printable(text); }

std::string sizes(const std::vector<Index>& dims) {
  return dims.empty() ? "scalar" : fmt::format("{}", fmt::join(dims, "x"));
}

constexpr std::size_t coeffs_width = 21;
constexpr std::size_t impl_width = 16;

// Keeps the end, where a file's functions differ.
std::string cut(const std::string& text, std::size_t width) {
  if (text.size() <= width) return text;
  std::size_t first = text.size() - (width - 1);
  while (start_of(text, first).size() < first) ++first;  // not inside a character
  return "~" + text.substr(first);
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
std::string heading(const ReportRow& row) {
  std::string size = row.shape.empty() ? word(row.model) : sizes(row.shape);
  if (row.batch > 1) size = fmt::format("{}x{}", row.batch.value_or(1), size);
  if (row.coeffs.empty() && size.starts_with("1x")) size.erase(0, 2);
  std::string text =
      fmt::format("{} on {}, {}, {}", word(row.kernel), word(row.device), size, word(row.input));
  if (!row.tensor.empty()) text += ": " + row.tensor;
  if (!row.normalize.empty() && row.normalize != "frobenius")
    text += ", normalize=" + row.normalize;
  if (!row.recipe.empty()) text += ", recipe " + row.recipe;
  for (const std::string_view part : split(row.id, '/')) {
    if (part.find('=') != std::string_view::npos && !part.starts_with("impl="))
      text += ", " + std::string(part);
  }
  return printable(text);
}

std::string model_summary(const ReportRow& row) {
  std::string text = fmt::format("{} parameters", row.elements);
  if (row.muon_elements > 0) text += fmt::format(", {} of them Muon's", row.muon_elements);
  if (row.state_bytes) text += "; " + bytes_text(*row.state_bytes) + " of state";
  if (row.adamw_ratio && row.kernel != "adamw")
    text += "; " + figure_text(row.adamw_ratio) + " times AdamW's step";
  return wrapped(text, 6);
}

std::string breakdown_lines(const ReportRow& row) {
  std::string lines;
  for (const ReportRow::Tensors& part : row.breakdown) {
    lines += fmt::format("      {:<6} {:>5} {:<13} {:>12} elements{}\n", printable(part.optimizer),
                         part.count, part.shape.empty() ? "tensors" : "x " + sizes(part.shape),
                         part.elements,
                         part.time_ms ? fmt::format(" {:>8} ms", figure_text(part.time_ms)) : "");
  }
  return lines;
}

std::string routing_lines(const ReportRow& row) {
  std::string lines;
  for (const ReportRow::Tensors& route : row.routing) {
    lines += wrapped(
        printable(fmt::format("{} <- {} x {} ({}){}", route.optimizer, route.count, route.name,
                              sizes(route.dims), route.reason.empty() ? "" : ": " + route.reason)),
        6);
  }
  return lines;
}

using Cells = std::array<std::string, 9>;

std::string line_of(const Cells& c, const std::string& status) {
  return fmt::format("{:<5} {:<21} {:>5} {:<16} {:>7} {:>6} {:>7} {:>7} {:>7} {}\n", c[0],
                     cut(c[1], coeffs_width), c[2], cut(c[3], impl_width), c[4], c[5], c[6], c[7],
                     c[8], status);
}

Cells titles(const ReportRow& row) {
  Cells cells{"dtype", "", "", "impl", "ms", "x ours", "GB/s", "", "arith"};
  if (!row.coeffs.empty())
    cells = {"dtype",   "coeffs", "steps", "variant or impl", "ms", "x ours",
             "TFLOP/s", "polar",  "arith"};
  return cells;
}

Cells cells_of(const ReportRow& row) {
  const bool matrix = !row.coeffs.empty();
  return {word(row.dtype) + (row.emulated ? "*" : ""),
          printable(row.coeffs),
          row.steps ? std::to_string(*row.steps) : "",
          word(matrix && row.impl == "builtin" ? row.variant : row.impl),
          figure_text(row.time_ms.median),
          row.time_ratio ? fmt::format("{:.2f}", *row.time_ratio) : "-",
          figure_text(matrix ? row.tflops : row.gbps),
          matrix ? figure_text(row.accuracy.polar_error) : "",
          figure_text(row.accuracy.arithmetic_error)};
}

class TableWriter final : public ReportWriter {
 public:
  TableWriter(std::ostream& out, bool colour) : out_(&out), colour_(colour) {}

  void begin(const RunContext& /*context*/) override {}

  void add(const ReportRow& row) override {
    if (const std::string text = heading(row); text != heading_) {
      *out_ << (heading_.empty() ? "" : "\n") << painted(wrapped(text, 0), "1", colour_)
            << line_of(titles(row), "status");
      heading_ = text;
      explained_.clear();
    }
    ++counts_[row.status];
    timed_calls_checked_ += row.timed_calls_checked.value_or(0);
    any_emulated_ = any_emulated_ || row.emulated;
    *out_ << line_of(cells_of(row), painted(row.status_name(), colour_of(row.status), colour_));
    write_remarks(row);
    out_->flush();
  }

  void finish(const Ending& ending) override {
    *out_ << '\n';
    if (any_emulated_)
      *out_ << "* emulated: the device only reproduces this type's rounding, so the time is not a "
               "native one\n";
    if (timed_calls_checked_ > 0)
      *out_ << counted(timed_calls_checked_, "timed call")
            << " of --impl kernels gave the verified result\n";
    if (const std::string score = score_line(ending); !score.empty())
      *out_ << printable(score) << '\n';
    int total = 0;
    std::vector<std::string> parts;
    for (const auto& [name, status] : status_names) {
      const int count = counts_[status];
      total += count;
      if (count > 0 || status == Status::pass || status == Status::fail)
        parts.push_back(fmt::format("{} {}", count, name));
    }
    *out_ << fmt::format("{}: {}{}\n", counted(total, "case"), join(parts, ", "),
                         ending.complete ? "" : " (incomplete)");
    out_->flush();
  }

 private:
  static const char* colour_of(Status status) {
    if (status == Status::pass) return "32";
    return status == Status::skipped || status == Status::unverified ? "33" : "31";
  }

  // A warning is explained once under each heading, and only named after that.
  void write_remarks(const ReportRow& row) {
    const auto remark = [&](const std::string& text) { *out_ << wrapped(printable(text), 6); };
    // Rows are printed as they come, so it is not known which part of a long name will differ.
    if (printable(row.coeffs).size() > coeffs_width) remark("coeffs: " + row.coeffs);
    if (printable(row.impl).size() > impl_width) remark("impl: " + row.impl);
    if (!row.model.empty()) *out_ << model_summary(row);
    if (row.breakdown.size() > 1) *out_ << breakdown_lines(row);
    if (row.bytes_sent) {
      remark(fmt::format("{} ms of compute and {} ms of communication; {} sent, from {} buffers",
                         figure_text(row.compute_ms), figure_text(row.communication_ms),
                         bytes_text(*row.bytes_sent), row.mpi_buffers));
    }
    if (row.is_dry_run()) {
      *out_ << routing_lines(row);
      remark(fmt::format("dry run; needs {} on the device and {} on the host",
                         bytes_text(row.memory.device_bytes.value_or(0)),
                         bytes_text(row.memory.host_bytes.value_or(0))));
    } else if (!row.reason.empty()) {
      remark(row.reason);
    }
    if (!row.looks_like.empty()) remark("This is " + row.looks_like + ".");
    for (std::size_t i = 0; i < row.warnings.size(); ++i) {
      const bool is_new =
          explained_.insert(row.warnings[i] + row.coeffs).second && i < row.advice.size();
      remark(is_new ? row.warnings[i] + ": " + row.advice[i] : row.warnings[i]);
    }
  }

  std::ostream* out_;
  bool colour_;
  std::string heading_;
  std::set<std::string> explained_;
  std::map<Status, int> counts_;
  Index timed_calls_checked_ = 0;
  bool any_emulated_ = false;
};

}  // namespace

std::unique_ptr<ReportWriter> table_writer(std::ostream& out, bool colour) {
  return std::make_unique<TableWriter>(out, colour);
}

}  // namespace muonbench
