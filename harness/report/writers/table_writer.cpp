#include <algorithm>
#include <map>
#include <ostream>
#include <set>
#include <utility>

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
  if (row.state_bytes && !row.counts.state_bytes)
    text += "; " + bytes_text(*row.state_bytes) + " of state";
  if (row.adamw_ratio && row.kernel != "adamw")
    text += "; " + figure_text(row.adamw_ratio) + " times AdamW's step";
  return wrapped(text, 6);
}

std::string counts_text(const Counts& counts) {
  std::vector<std::string> parts;
  const auto bytes = [](Index count) { return bytes_text(static_cast<double>(count)); };
  if (counts.state_bytes) parts.push_back(bytes(*counts.state_bytes) + " of state");
  if (counts.peak_bytes) parts.push_back("a peak of " + bytes(*counts.peak_bytes));
  if (counts.launches) parts.push_back(counted(*counts.launches, "launch", "launches"));
  if (counts.collectives > 0)
    parts.push_back(counted(counts.collectives.value_or(0), "collective"));
  if (counts.bytes_sent > 0) parts.push_back(bytes(counts.bytes_sent.value_or(0)) + " sent");
  return join(parts, ", ");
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
    const std::string remark = route.blocks.empty() ? route.reason : "split into " + route.blocks;
    lines += wrapped(
        printable(fmt::format("{} <- {} x {} ({}){}", route.optimizer, route.count, route.name,
                              sizes(route.dims), remark.empty() ? "" : ": " + remark)),
        6);
  }
  return lines;
}

// Rows are printed as they come, so the columns have fixed widths.
struct Cells {
  std::string dtype, steps, coeffs, impl, time, ratio, rate, polar_error, arithmetic_error, status;
};

// No name is cut short. A long one moves what follows it to the next line, under its title.
std::string line_of(const Cells& c, bool is_matrix) {
  constexpr std::size_t end_of_time = 55;
  constexpr std::size_t start_of_impl = 26;
  std::string above;
  std::string names = is_matrix ? fmt::format("{:<5} {:>5} {} ", c.dtype, c.steps, c.coeffs)
                                : fmt::format("{:<5} ", c.dtype);
  if (is_matrix && names.size() > start_of_impl)
    above = std::string(trim(std::exchange(names, ""))) + "\n";
  if (is_matrix) names.resize(start_of_impl, ' ');
  names += c.impl;
  const bool fits = names.size() + c.time.size() < end_of_time;
  std::string line =
      fmt::format("{}{:>{}} {:>6} {:>7} {:>7} {:>10} {}", fits ? names : names + "\n", c.time,
                  end_of_time - (fits ? names.size() : 0), c.ratio, c.rate, c.polar_error,
                  c.arithmetic_error, c.status);
  return above + line.erase(line.find_last_not_of(' ') + 1) + "\n";
}

std::string titles(bool is_matrix) {
  return line_of({.time = "time",
                  .ratio = "time /",
                  .polar_error = is_matrix ? "polar" : "",
                  .arithmetic_error = "arithmetic"},
                 is_matrix) +
         line_of(
             {"dtype", "steps", "coeffs", is_matrix ? "variant or impl" : "impl", "(ms)", "ours",
              is_matrix ? "TFLOP/s" : "GB/s", is_matrix ? "error" : "", "error", "status"},
             is_matrix);
}

bool is_matrix_kernel(const ReportRow& row) { return !row.coeffs.empty(); }

Cells cells_of(const ReportRow& row, std::string status) {
  const bool is_matrix = is_matrix_kernel(row);
  const bool is_noisy = std::ranges::count(row.warnings, "noisy") > 0;
  return {word(row.dtype) + (row.emulated ? "*" : ""),
          row.steps ? std::to_string(*row.steps) : "",
          printable(row.coeffs),
          word(is_matrix && row.impl == "builtin" ? row.variant : row.impl),
          (is_noisy ? "~" : "") + figure_text(row.time_ms.median),
          row.time_ratio ? fmt::format("{:.2f}", *row.time_ratio) : "-",
          figure_text(is_matrix ? row.tflops : row.gbps),
          is_matrix ? figure_text(row.accuracy.polar_error) : "",
          figure_text(row.accuracy.arithmetic_error),
          std::move(status)};
}

// An element-wise optimizer's error is relative to its update, which may be below the last place of
// a 16-bit parameter. Each element is judged against its own bounds, and not by this figure.
std::string why_large_error_passes(const ReportRow& row) {
  if (row.status != Status::pass || is_matrix_kernel(row) || row.dtype == "fp32" ||
      row.accuracy.arithmetic_error.value_or(0) < 0.02 || is_among(row.warnings, "noise_dominated"))
    return "";
  return fmt::format(
      "the error is relative to the update, which is small beside {}'s rounding of the "
      "parameters; every element is as close as that rounding allows",
      row.dtype);
}

// These are about the machine, so they would follow nearly every row.
bool is_about_the_machine(std::string_view warning) {
  return warning == "noisy" || warning == "cache_not_flushed";
}

std::string advice_for(const ReportRow& row, std::size_t warning) {
  return warning < row.advice.size() ? row.advice[warning] : "";
}

/// Explains, once at the end, each column and mark that the rows used.
class Footnotes {
 public:
  void add(const ReportRow& row) {
    has_ratio_ = has_ratio_ || row.time_ratio;
    has_polar_error_ = has_polar_error_ || row.accuracy.polar_error;
    has_arithmetic_error_ = has_arithmetic_error_ || row.accuracy.arithmetic_error;
    has_emulated_ = has_emulated_ || row.emulated;
    has_unverified_ = has_unverified_ || row.reason == no_verify_reason;
    timed_calls_checked_ += row.timed_calls_checked.value_or(0);
    for (std::size_t i = 0; i < row.warnings.size(); ++i) {
      if (!is_about_the_machine(row.warnings[i])) continue;
      Warning& warning = warnings_[row.warnings[i]];
      warning.advice = advice_for(row, i);
      ++warning.cases;
    }
  }

  [[nodiscard]] std::string text() const {
    std::string text;
    const auto note = [&](bool is_needed, const std::string& sentence) {
      if (is_needed) text += wrapped(printable(sentence), 0);
    };
    note(has_ratio_,
         "time / ours: the time divided by that of muonbench's fastest kernel for this work");
    note(has_polar_error_, "polar error: the distance from the ideal orthogonal matrix, UV^T");
    note(has_arithmetic_error_, "arithmetic error: the distance from the same steps done in fp64");
    note(
        has_emulated_,
        "* emulated: the device rounds to this dtype in software, so the time is not a native one");
    for (const auto& [name, warning] : warnings_) {
      note(true, fmt::format("{}{} ({}): {}", name == "noisy" ? "~ " : "", name,
                             counted(warning.cases, "case"), warning.advice));
    }
    note(has_unverified_, "unverified: --no-verify or --profile turned the checks off");
    note(timed_calls_checked_ > 0, counted(timed_calls_checked_, "timed call") +
                                       " of --impl kernels gave the verified result");
    return text;
  }

 private:
  struct Warning {
    std::string advice;
    std::size_t cases = 0;
  };

  bool has_ratio_ = false;
  bool has_polar_error_ = false;
  bool has_arithmetic_error_ = false;
  bool has_emulated_ = false;
  bool has_unverified_ = false;
  Index timed_calls_checked_ = 0;
  std::map<std::string, Warning> warnings_;
};

class TableWriter final : public ReportWriter {
 public:
  TableWriter(std::ostream& out, bool colour) : out_(&out), colour_(colour) {}

  void add(const ReportRow& row) override {
    if (const std::string text = heading(row); text != heading_) write_heading(text, row);
    ++counts_[row.status];
    ++rows_since_titles_;
    footnotes_.add(row);
    *out_ << line_of(cells_of(row, painted(row.status_name(), colour_of(row.status), colour_)),
                     is_matrix_kernel(row));
    write_details(row);
    write_reason(row);
    write_warnings(row);
    out_->flush();
  }

  void finish(const Ending& ending) override {
    *out_ << '\n' << footnotes_.text();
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

  void remark(const std::string& text) { *out_ << wrapped(printable(text), 6); }

  // The titles come again only if they differ, or may have scrolled off the screen.
  void write_heading(const std::string& text, const ReportRow& row) {
    constexpr int rows_on_a_screen = 12;  // with their headings and remarks
    *out_ << (heading_.empty() ? "" : "\n") << painted(wrapped(text, 0), "1", colour_);
    heading_ = text;
    warned_under_heading_.clear();
    last_reason_.clear();
    std::string wanted = titles(is_matrix_kernel(row));
    if (wanted == titles_ && rows_since_titles_ < rows_on_a_screen) return;
    titles_ = std::move(wanted);
    rows_since_titles_ = 0;
    *out_ << titles_;
  }

  void write_details(const ReportRow& row) {
    if (!row.model.empty()) *out_ << model_summary(row);
    if (row.breakdown.size() > 1) *out_ << breakdown_lines(row);
    if (const std::string counts = counts_text(row.counts); !counts.empty()) remark(counts);
    if (row.bytes_sent) {
      remark(fmt::format("{} ms of compute and {} ms of communication; {} sent, from {} buffers",
                         figure_text(row.compute_ms), figure_text(row.communication_ms),
                         bytes_text(*row.bytes_sent), row.mpi_buffers));
    }
  }

  void write_reason(const ReportRow& row) {
    const bool is_repeated = std::exchange(last_reason_, row.reason) == row.reason;
    if (row.is_dry_run()) {
      *out_ << routing_lines(row);
      remark(fmt::format("dry run; needs {} on the device and {} on the host",
                         bytes_text(row.memory.device_bytes.value_or(0)),
                         bytes_text(row.memory.host_bytes.value_or(0))));
    } else if (!row.reason.empty() && row.reason != no_verify_reason) {
      remark(is_repeated ? "for the same reason" : row.reason);
    }
    if (const std::string why = why_large_error_passes(row); !why.empty()) remark(why);
    if (!row.looks_like.empty()) remark("looks like: " + row.looks_like);
  }

  // A warning is only named if its advice has been given, word for word or for the same set under
  // this heading, where no more than its figures would differ.
  void write_warnings(const ReportRow& row) {
    for (std::size_t i = 0; i < row.warnings.size(); ++i) {
      const std::string& name = row.warnings[i];
      if (is_about_the_machine(name)) continue;
      const std::string advice = advice_for(row, i);
      const bool is_new = warned_under_heading_.insert(name + row.coeffs).second &&
                          !advice.empty() && advice_given_.insert(advice).second;
      remark(is_new ? fmt::format("{}: {}", name, advice) : name);
    }
  }

  std::ostream* out_;
  bool colour_;
  std::string heading_;
  std::string titles_;
  int rows_since_titles_ = 0;
  std::string last_reason_;
  std::set<std::string> warned_under_heading_;
  std::set<std::string> advice_given_;
  std::map<Status, int> counts_;
  Footnotes footnotes_;
};

}  // namespace

std::unique_ptr<ReportWriter> table_writer(std::ostream& out, bool colour) {
  return std::make_unique<TableWriter>(out, colour);
}

}  // namespace muonbench
