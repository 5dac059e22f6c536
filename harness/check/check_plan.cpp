#include "harness/check/check_plan.hpp"

#include <fmt/core.h>

#include "harness/check/signature.hpp"
#include "harness/sweep/options.hpp"
#include "harness/sweep/recipe.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

std::string shell_word(std::string_view text) {
  const bool is_plain =
      !text.empty() &&
      text.find_first_not_of(
          "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,:/=") ==
          std::string_view::npos;
  return is_plain ? std::string(text) : "'" + replace_all(text, "'", "'\\''") + "'";
}

std::string run_command_for(const Request& request, const std::vector<std::string>& run_flags) {
  std::vector<std::string> words{"muonbench", "run", "--no-timing"};
  for (const SweepOption& option : sweep_options()) {
    const auto given = request.find(option.name);
    if (given == request.end()) continue;
    for (const std::string& value : given->second.values) {
      const bool is_switch = option.value_name.empty();
      words.push_back(fmt::format(
          "--{}{}", is_switch && !row_named(truth_names, "choice", value).value ? "no-" : "",
          option.name));
      if (!is_switch) words.push_back(shell_word(value));
    }
  }
  std::ranges::transform(run_flags, std::back_inserter(words), shell_word);
  return join(words, " ");
}

// A request for each combination of its axes' values, so that each has a command of its own.
std::vector<Request> one_case_each(const Request& request) {
  std::vector<Request> all{request};
  for (const auto& [name, given] : request) {
    if (!row_named(sweep_options(), "flag", name).is_axis()) continue;
    std::vector<Request> product;
    for (const Request& before : all) {
      for (const std::string& item : items_of(given))
        product.emplace_back(before)[name].values = {item};
    }
    all = std::move(product);
  }
  return all;
}

class Planner {
 public:
  Planner(Request flags, const std::vector<std::string>& run_flags, Signature signature,
          CheckPlan& plan)
      : flags_(std::move(flags)),
        run_flags_(run_flags),
        signature_(std::move(signature)),
        plan_(plan) {}

  void add_probes(const std::string& implementation) {
    const std::vector<std::string> kernels =
        flags_.contains("kernel") ? items_of(flags_.at("kernel")) : usual_kernels();
    const std::uint64_t first_seed = parse_sweep(flags_).settings.seed;
    for (const std::string& kernel : kernels) {
      const Job job = job_named(kernel);
      std::uint64_t seed = first_seed;
      for (const Probe& probe : probes())
        add_probe({implementation, std::string(kernel_name(job)), &probe}, job, seed);
    }
  }

 private:
  [[nodiscard]] std::vector<std::string> usual_kernels() const {
    return flags_.contains("recipe") ? std::vector<std::string>{"muon"} : signature_.kernels();
  }

  // A variant of Muon gets Muon's probes.
  static bool is_for(const ProbeSweep& sweep, const Job& job) {
    return std::ranges::any_of(sweep.request.at("kernel").values, [&](const std::string& name) {
      const Job other = job_named(name);
      return has<MatrixJob>(job) ? has<MatrixJob>(other) : kernel_name(other) == kernel_name(job);
    });
  }

  [[nodiscard]] std::string why_fixed(const std::string& key) const {
    if (flags_.contains(key)) return fmt::format("--{} is fixed by a flag", key);
    return signature_.accepts(key) ? ""
                                   : fmt::format("the function has no parameter for --{}", key);
  }

  void add_probe(ProbeRun run, const Job& job, std::uint64_t& seed) {
    if (std::ranges::none_of(run.probe->sweeps,
                             [&](const ProbeSweep& sweep) { return is_for(sweep, job); }))
      return;
    for (const ProbeSweep& sweep : run.probe->sweeps) {
      if (!is_for(sweep, job)) continue;
      const auto missing = std::ranges::find_if(
          sweep.needs, [&](const std::string& key) { return !why_fixed(key).empty(); });
      if (missing != sweep.needs.end()) {
        if (std::ranges::count(run.left_out, why_fixed(*missing)) == 0)
          run.left_out.push_back(why_fixed(*missing));
        continue;
      }
      Request request = merged(sweep.request, job);
      request["kernel"] = {{run.kernel}, "--kernel"};
      // Each sweep has inputs of its own, so that a kernel that remembers them fails only where a
      // command can repeat that.
      request["seed"] = {{std::to_string(seed++ % (std::uint64_t{1} << 63U))}, "--seed"};
      add_sweeps(request, *run.probe);
    }
    plan_.runs.push_back(std::move(run));
  }

  [[nodiscard]] Request merged(const Request& probe, const Job& job) const {
    Request request = flags_;
    for (const auto& [key, value] : probe) {
      const bool applies = row_named(sweep_options(), "key", key).scope.takes(job);
      if (applies && signature_.accepts(key) && (key != "calls" || flags_.contains("impl")))
        request.try_emplace(key, value);
    }
    if (!flags_.contains("recipe") && signature_.accepts("dtype"))
      request.try_emplace("dtype", OptionValue{{"fp32,bf16"}, "--dtype"});
    return request;
  }

  void add_sweeps(const Request& request, const Probe& probe) {
    for (const Request& one : probe.in_order ? std::vector{request} : one_case_each(request)) {
      for (Sweep& sweep : parse_sweeps(one)) {
        sweep.settings.probe = probe.name;
        sweep.settings.run_command = run_command_for(one, run_flags_);
        plan_.sweeps.push_back(std::move(sweep));
      }
    }
  }

  Request flags_;
  const std::vector<std::string>& run_flags_;
  Signature signature_;
  CheckPlan& plan_;
};

}  // namespace

CheckPlan plan_check(const Request& flags, const std::vector<std::string>& run_flags,
                     Bench& bench) {
  parse_sweeps(flags);  // a bad flag is reported before a worker starts
  CheckPlan plan;
  for (const std::string& text :
       flags.contains("impl") ? items_of(flags.at("impl")) : std::vector<std::string>{"builtin"}) {
    const Implementation implementation = Implementation::parse(text, {});
    Request own = flags;
    own["impl"] = {{text}, "--impl"};
    if (implementation.is_ours()) own.erase("impl");
    const bool is_function = implementation.kind == Implementation::Kind::python;
    Planner(own, run_flags,
            is_function ? Signature(implementation, bench.worker_for(implementation)) : Signature(),
            plan)
        .add_probes(implementation.name);
  }
  return plan;
}

}  // namespace muonbench
