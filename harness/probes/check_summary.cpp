#include "harness/probes/check_summary.hpp"

#include <fmt/core.h>

#include "harness/support/format.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

template <class Item>
void add_once(std::vector<Item>& items, const Item& item) {
  if (!is_among(items, item)) items.push_back(item);
}

std::string detail_line(const char* topic, const std::string& text) {
  return text.empty() ? "" : fmt::format("      {:<11} {}\n", topic, printable(text));
}

std::string script_lines(const std::string& script) {
  if (script.empty()) return "";
  std::string text = "      this script shows it without muonbench:\n\n";
  for (const std::string_view line : split(script, '\n'))
    text += line.empty() ? "\n" : "        " + printable(line) + "\n";
  return text;
}

std::string failure_text(const ProbeResult& result) {
  const auto failed = pointers_to(
      result.findings, [](const Finding& one) { return one.verdict.status == Status::fail; });
  // One that has a diagnosis says the most, unless the probe ended in a crash.
  const auto* const* named =
      first_where(failed, [](const Finding* one) { return !one->verdict.looks_like.empty(); });
  const Finding& shown =
      result.was_cut_short ? *failed.back() : *(named != nullptr ? *named : failed.front());
  const Probe& probe = *result.probe;
  const std::string remedy =
      fmt::format("to decline a case, raise NotImplementedError; to leave out {}, pass --skip {}",
                  probe.covers, probe.name);
  return detail_line("it tests:", probe.tests) + detail_line("found:", shown.verdict.reason) +
         detail_line("looks like:", shown.verdict.looks_like) +
         detail_line("if meant:", shown.raised && shown.verdict.looks_like.empty() ? remedy : "") +
         detail_line("repeat it:", shown.command) + script_lines(shown.script);
}

// A function that fails most cases may have settings of its own, which no parameter shows.
std::vector<std::string> unstated_settings(const Description& description,
                                           const std::string& coefficients) {
  const Signature& signature = description.signature;
  const Request& flags = description.flags;
  if (description.implementation.is_ours() || signature.is_class() || flags.contains("recipe"))
    return {};
  const std::string& name = description.implementation.name;
  std::vector<std::string> advice;
  if (!flags.contains("coeffs") && !signature.has_parameter("coefficients")) {
    advice.push_back(fmt::format(
        "{} was compared with the coefficients {}. If it has others, give them with --coeffs, as "
        "in --coeffs simple or --coeffs '[(a, b, c)]'.",
        name, coefficients));
  }
  if (!flags.contains("dtype") && !signature.accepts("dtype"))
    advice.push_back(fmt::format("If {} computes in 16 bits, say so, as in --dtype bf16.", name));
  if (!advice.empty()) {
    advice.emplace_back(
        "A recipe gives all of a known trainer's settings: for a function like Keller Jordan's, "
        "pass --recipe keller.");
  }
  return advice;
}

std::string title_of(const KernelPlan& plan) {
  return fmt::format("{}, {}", printable(plan.description.implementation.name),
                     plan.kernel.empty() ? "any formula" : plan.kernel);
}

}  // namespace

std::size_t ProbeResult::count(Status status) const {
  return std::ranges::count(findings, status, [](const Finding& f) { return f.verdict.status; });
}

void ProbeResult::remark(const std::string& text) { add_once(remarks, text); }

void ProbeResult::note(const std::string& text) { add_once(notes, text); }

Gap declined_by(const Description& description, const Probe& probe) {
  return {probe.covers, fmt::format("which {} declines", description.implementation.name),
          "--skip " + probe.name};
}

std::string CheckSummary::begin_kernel(const KernelPlan& plan) {
  for (const ProbePlan& one : plan.probes)
    name_width_ = std::max(name_width_, one.probe->name.size());
  std::string text = (std::exchange(is_first_, false) ? "" : "\n") + title_of(plan) + "\n";
  for (const auto& [topic, note] : plan.description.notes)
    text += fmt::format("  {:<11} {}\n", topic + ":", printable(note));
  return plan.description.notes.empty() ? text : text + "\n";
}

std::string CheckSummary::add_declined(const KernelPlan& plan, const std::string& reason) {
  return fmt::format("{}{}: not run: {}\n", std::exchange(is_first_, false) ? "" : "\n",
                     title_of(plan), printable(reason));
}

std::string CheckSummary::add(const ProbeResult& result) {
  for (const Gap& gap : result.gaps) add_gap(gap);
  for (const Finding& finding : result.findings) {
    for (const auto& [word, advice] : finding.verdict.warnings) {
      if (word.starts_with("rounded_")) add_once(advice_, "Warning: " + advice);
    }
  }
  const auto line = [&](const char* word, const std::string& detail) {
    ++probes_[word];
    return fmt::format("  {:<{}} {:<9} {}\n", result.probe->name, name_width_, word,
                       printable(detail));
  };
  if (const std::size_t failed = result.count(Status::fail); failed > 0) {
    return line("FAIL", fmt::format("{} of {}{}", failed, counted(result.findings.size(), "case"),
                                    result.was_cut_short ? ", and the probe stopped there" : "")) +
           failure_text(result);
  }
  std::string notes;
  for (const std::string& note : result.notes) notes += detail_line("note:", note);
  notes += detail_line("not taken:", join(result.untried, ", "));
  const std::size_t passed = result.count(Status::pass);
  std::string detail = join(result.remarks, "; ");
  if (passed > 0) detail = counted(passed, "case") + (detail.empty() ? "" : "; not all: " + detail);
  return line(!result.gaps.empty() ? "undecided" : passed > 0 ? "pass" : "not run", detail) + notes;
}

void CheckSummary::add_judged(const Case& c, Status status) {
  const Shape& shape = c.shape();
  const auto size_of = [](const Shape& s) {
    return std::pair(s.short_side(), s.matrix_elements());
  };
  if (!c.orthogonalises() ? shape.elements() > tally_.matrix.elements()
                          : size_of(shape) > size_of(tally_.matrix))
    tally_.matrix = shape;
  tally_.side = std::max({tally_.side, shape.rows, shape.cols});
  tally_.batch = std::max(tally_.batch, shape.batch);
  tally_.steps = std::max(tally_.steps, c.input->iterations);
  ++tally_.judged;
  if (status == Status::fail && ++tally_.wrong == 1 && c.orthogonalises())
    tally_.coefficients = c.coeffs().id();
}

std::string CheckSummary::end_kernel(const KernelPlan& plan) {
  const Tally tally = std::exchange(tally_, {});
  const Description& description = plan.description;
  const std::string& name = description.implementation.name;
  if (!tally.coefficients.empty() && 2 * tally.wrong > tally.judged)
    append(advice_, unstated_settings(description, tally.coefficients));
  if (!description.matched_recipe.empty()) {
    advice_.push_back(fmt::format(
        "{0} was judged as the recipe {1}, which it matches. Pass --recipe {1} to pin that, so "
        "that a change to another library's rules fails.",
        name, description.matched_recipe));
  }
  if (plan.kernel.empty() && !description.oracle && description.doubt.empty()) {
    advice_.push_back(
        fmt::format("The formula of {} was not judged. Name it with --kernel, or give a plain "
                    "version of it with --oracle.",
                    name));
  }
  if (tally.judged == 0) return "";

  std::vector<std::string> sizes;
  if (job_named(plan.kernel).orthogonalises()) {
    sizes = {fmt::format("{}x{}", tally.matrix.rows, tally.matrix.cols),
             fmt::format("a side of {}", tally.side), fmt::format("a batch of {}", tally.batch)};
  } else {
    sizes = {counted(tally.matrix.elements(), "element")};
  }
  if (tally.steps > 0) sizes.push_back(counted(tally.steps, "step"));
  return fmt::format("  The largest that were tried: {}\n", join(sizes, ", "));
}

void CheckSummary::add_gap(const Gap& gap) { add_once(gaps_, gap); }

std::string CheckSummary::conclusion() const {
  const auto count = [&](const char* word) {
    return probes_.contains(word) ? probes_.at(word) : 0;
  };
  std::string text =
      fmt::format("\n{}: {} pass, {} fail, {} undecided\n",
                  counted(count("pass") + count("FAIL") + count("undecided"), "probe"),
                  count("pass"), count("FAIL"), count("undecided"));
  for (const std::string& advice : advice_) text += printable(advice) + "\n";
  for (const auto& [what, why, flag] : gaps_) {
    text += printable(fmt::format("Not checked: {}, {}.", what, why));
    text += flag.empty() ? "\n" : fmt::format(" Pass {} to accept that.\n", flag);
  }
  return text;
}

}  // namespace muonbench
