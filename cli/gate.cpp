#include "cli/gate.hpp"

#include "cli/sweep_flags.hpp"
#include "kernels/support/errors.hpp"
#include "kernels/support/text.hpp"

namespace muonbench::cli {
namespace {

constexpr int usual_retries = 4;
constexpr const char* group = "Gate";

// 10 can only mean 10%, but 0.1 could be a share or a percentage.
double share_from(std::string_view text) {
  const bool has_sign = text.ends_with('%');
  const auto value = to_number(text.substr(0, text.size() - (has_sign ? 1 : 0)));
  if (!value || *value < 0 || *value > 1e4)
    throw InputError("expected a percentage such as 10%, found {}", in_quotes(text));
  if (!has_sign && *value > 0 && *value < 1)
    throw InputError("{0} is ambiguous; write {1:g}% or {0}%", trim(text), 100 * *value);
  return *value / 100;
}

std::vector<std::string> counts_that_may_rise(const Arguments& arguments) {
  std::vector<std::string> names;
  if (!arguments.has("allow-costlier")) return names;
  in_context("--allow-costlier", [&] {
    for (const std::string& name : items_of({arguments.values.at("allow-costlier")})) {
      if (folded(name) == "all")
        append(names, names_in(count_names));
      else
        names.emplace_back(row_named(count_names, "count", name).name);
    }
  });
  return names;
}

}  // namespace

Flag allow_unverified_flag() {
  return {"allow-unverified", "", "accept cases that could not be judged, instead of exit 3"};
}

Flag allow_useless_flag() {
  return {"allow-useless", "",
          "pass a correct kernel even if its method reverses a sign or does not orthogonalise"};
}

std::vector<Flag> rule_flags() {
  return {
      {"threshold", "PERCENT", "smallest change in time that counts as slower or faster (10%)",
       group},
      {"floor", "MS", "ignore time differences smaller than this (0.01)", group},
      {"error-factor", "X", "fail if the arithmetic error grows by more than this factor (2)",
       group},
      {"allow-unclear", "", "accept times that are too noisy to compare, or were not measured",
       group},
      as_list({"allow-costlier", "COUNT,...",
               "accept a rise in these counts: " + join(names_in(count_names), ", ") + ", or all",
               group}),
      {"allow-failing-baseline", "", "accept a case that the old kernel fails in the same way",
       group},
      {"allow-different-hardware", "",
       "accept a baseline from different hardware, and judge only its counts", group}};
}

std::vector<Flag> gate_flags() {
  const std::vector<Flag> of_run{
      {"against", "IMPL",
       "the old kernel: time it alternately with --impl, and fail if --impl is slower, "
       "costlier or less accurate",
       group},
      as_list({"against-path", "DIR,...",
               "the folders that the old kernel imports its Python modules from", group}),
      {"baseline", "FILE", "compare with a saved report instead (less sensitive than --against)",
       group},
      {"retries", "N", "how many times to measure a case again while its time is in doubt (4)",
       group}};
  return all_flags({of_run, rule_flags()});
}

Allowed allowed_by(const Arguments& arguments) {
  return {.unverified = arguments.has("allow-unverified"),
          .unclear = arguments.has("allow-unclear"),
          .failing_baseline = arguments.has("allow-failing-baseline"),
          .other_hardware = arguments.has("allow-different-hardware"),
          .costlier = counts_that_may_rise(arguments)};
}

GateRules gate_rules(const Arguments& arguments) {
  GateRules rules{.allowed = allowed_by(arguments)};
  rules.time.threshold = arguments.parsed("threshold", share_from).value_or(rules.time.threshold);
  rules.time.floor_ms =
      arguments.parsed("floor", number_between, 0, 1e9).value_or(rules.time.floor_ms);
  rules.error_factor =
      arguments.parsed("error-factor", number_between, 1, 1e30).value_or(rules.error_factor);
  return rules;
}

GateOptions gate_options(const Arguments& arguments) {
  const bool is_paired = arguments.has("against");
  if (!is_paired && arguments.has("against-path"))
    throw InputError("--against-path needs --against");
  if (!is_paired && !arguments.has("baseline")) {
    for (const Flag& flag : gate_flags()) {
      if (arguments.has(flag.name))
        throw InputError("--{} needs --baseline or --against", flag.name);
    }
    Allowed allowed = allowed_by(arguments);
    allowed.no_verdict = arguments.has("no-verify") || arguments.has("profile");
    return {.rules = {.allowed = allowed}};
  }
  for (const char* mode : {"dry-run", "profile"}) {
    if (arguments.has(mode))
      throw InputError("--{} gives --{} nothing to compare", mode,
                       is_paired ? "against" : "baseline");
  }
  const auto retries = static_cast<int>(
      arguments.parsed("retries", integer_between, 0, 100).value_or(usual_retries));
  if (!is_paired) return {arguments.value("baseline"), gate_rules(arguments), retries};
  for (const char* flag : {"baseline", "allow-different-hardware"}) {
    if (arguments.has(flag))
      throw InputError(
          "--{} is for comparing with a saved report, and cannot be used with --against", flag);
  }
  if (split_list(arguments.values.at("against").front()).size() > 1)
    throw InputError("--against takes one kernel");
  return {
      .rules = gate_rules(arguments), .retries = retries, .against = arguments.value("against")};
}

Implementation old_kernel(const Arguments& arguments, const std::vector<Sweep>& sweeps) {
  Implementation old = in_context("--against", [&] {
    return Implementation::parse(arguments.value("against").value_or(""), {});
  });
  const auto given = [&](const char* flag) {
    return arguments.has(flag) ? arguments.values.at(flag) : std::vector<std::string>();
  };
  for (const std::string& argument : given("impl-arg")) old.add_argument(argument);
  if (old.kind != Implementation::Kind::python) {
    if (!arguments.has("against-path")) return old;
    throw InputError("--against-path is for a Python kernel of your own, and {} is not one",
                     old.name);
  }

  std::vector<std::string> folders;
  for (const std::string& list : given("against-path")) {
    for (const std::string& folder :
         in_context("--against-path", [&] { return split_list(list); })) {
      if (!std::filesystem::is_directory(folder))
        throw InputError("--against-path: {} is not a folder", in_quotes(folder));
      folders.push_back(std::filesystem::absolute(folder));
    }
  }
  std::set<std::array<std::string, 2>> new_kernels;
  for (const Sweep& sweep : sweeps) {
    for (const Implementation& one : sweep.implementations) {
      if (one.kind == Implementation::Kind::python)
        new_kernels.insert({one.source(), one.function});
    }
  }
  old.imports = json_text({{"folders", folders}, {"new_kernels", new_kernels}});
  return old;
}

}  // namespace muonbench::cli
