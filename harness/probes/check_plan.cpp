#include "harness/probes/check_plan.hpp"

#include <fmt/core.h>

#include "harness/probes/requests.hpp"
#include "harness/sweep/options.hpp"
#include "harness/sweep/suite.hpp"
#include "kernels/support/errors.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

// A request for each combination of the values of the axes that `is_split` picks.
std::vector<Request> split_axes(const Request& request, const auto& is_split) {
  std::vector<Request> all{request};
  for (const auto& [name, given] : request) {
    if (!row_named(sweep_options(), "flag", name).is_axis() || !is_split(name)) continue;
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
  Planner(const Description& description, const std::string& kernel, const ProbeChoice& choice)
      : description_(description),
        flags_(description.flags),
        given_(parse_sweeps(flags_).front()),
        job_(job_named(kernel.empty() ? "sgd" : kernel)),
        choice_(choice),
        seed_(given_.settings.seed) {}

  KernelPlan plan() && {
    KernelPlan plan{description_, description_.kernels.empty() ? "" : std::string(job_.name())};
    for (const Probe& probe : probes()) {
      // One that is not wanted is planned too, so that the others keep their seeds.
      ProbePlan one = plan_probe(probe);
      const auto is_empty = [&] {
        return !one.is_twin && one.groups.empty() && one.left_out.empty();
      };
      if (is_empty() && choice_.only.contains(probe.name))
        one.left_out.emplace_back("it is not for this kind of kernel");
      if (choice_.wants(probe.name) && !is_empty()) plan.probes.push_back(std::move(one));
    }
    return plan;
  }

 private:
  [[nodiscard]] bool is_for_kernel(const Probe& probe) const {
    const Signature& signature = description_.signature;
    const bool is_pytorch = signature.is_class() && signature.library() == "torch";
    const std::map<std::string, bool> kinds{
        {"", true},
        {"a kernel in NumPy or PyTorch", signature.is_python() && signature.library() != "jax"},
        {"a class", signature.is_class()},
        {"a PyTorch class", is_pytorch},
        {"a PyTorch Adam", is_pytorch && (job_.name() == "adamw" || job_.name() == "adam")},
        {"several ranks", !description_.ranks.counts.empty()},
        {"a class with an oracle", description_.oracle.has_value()},
        {"a class whose recipe is not given", description_.has_searched_recipes}};
    return kinds.at(probe.only_for);
  }

  // A variant of Muon gets Muon's probes, and Adam gets AdamW's.
  [[nodiscard]] bool is_for_kernel(const ProbeSweep& sweep) const {
    return std::ranges::any_of(sweep.request.at("kernel").values, [&](const std::string& name) {
      return job_named(name).name() == job_.name() ||
             (name == "muon" && job_.is_matrix_optimizer()) ||
             (name == "adamw" && job_.name() == "adam");
    });
  }

  // Why the probe cannot set this key, or nothing.
  [[nodiscard]] std::string why_fixed(const std::string& key) const {
    if (key == "response")
      return flags_.contains(key) && !given_.settings.tests_response ? "--no-response is given"
                                                                     : "";
    if (key == "guard" && given_.settings.is_guarded) return "";
    if (flags_.contains(key)) return fmt::format("--{} is fixed by a flag", key);
    const bool has_file = std::ranges::any_of(
        given_.inputs, [](const InputChoice& input) { return input.index() != 0; });
    if (has_file && (key == "shape" || key == "input-scale")) return "the input is a file";
    if (description_.accepts(key, job_)) return "";
    if (description_.signature.is_class())
      return fmt::format("the optimizer has no argument for --{}", key);
    return key == "dtype" ? "not tried in bf16 or fp16: give your function a `dtype` parameter"
                          : fmt::format("the function has no parameter for --{}", key);
  }

  ProbePlan plan_probe(const Probe& probe) {
    ProbePlan plan{&probe};
    const bool judges_formula = !description_.kernels.empty() && !description_.has_packed_state;
    const bool is_compiled_twin =
        probe.name == "compiled" && !judges_formula && description_.signature.is_class();
    if (is_compiled_twin || (probe.sweeps.empty() && is_for_kernel(probe))) {
      for (const std::string key : {"shape", "input", "eager"}) {
        if (flags_.contains(key) && (key != "eager" || is_compiled_twin) && !probe.is_for_ranks())
          plan.left_out = {why_fixed(key)};
      }
      plan.is_twin = plan.left_out.empty();
    }
    for (const ProbeSweep& sweep : probe.sweeps) {
      if (!is_for_kernel(sweep)) continue;
      if (judges_formula && is_for_kernel(probe)) add_sweep(sweep, plan);
      ++seed_;  // even if it is left out, so that every kernel gets the inputs that a pack holds
    }
    return plan;
  }

  void add_sweep(const ProbeSweep& sweep, ProbePlan& plan) {
    const auto leave_out = [&](const std::string& why) {
      if (!is_among(plan.left_out, why)) plan.left_out.push_back(why);
    };
    const auto is_fixed = [&](const std::string& key) { return !why_fixed(key).empty(); };
    if (const std::string* missing = first_where(sweep.needs, is_fixed))
      return leave_out(why_fixed(*missing));
    const Request request = merged(sweep.request);
    if (choice_.skipped.contains(sweep.part_of)) return;
    // optax treats each matrix alike, and would compile its step anew for each of hundreds.
    const Signature& signature = description_.signature;
    if (sweep.part_of == "batch" && signature.is_class() && signature.library() == "jax") return;

    const auto is_in_order = [&](const std::string& axis) {
      return plan.probe->in_order && (axis == "shape" || axis == "input");
    };
    const auto parts_groups = [&](const std::string& axis) {
      return axis != "shape" && !is_in_order(axis);
    };
    for (const Request& shapes : split_axes(request, parts_groups)) {
      if (!description_.takes_table && sweep.request.contains("coeffs") && has_table(shapes)) {
        leave_out("the optimizer takes one triple of coefficients for all steps");
        continue;
      }
      plan.groups.push_back({split_axes(shapes, std::not_fn(is_in_order)),
                             sweep.part_of.empty() ? plan.probe : &probe_named(sweep.part_of)});
    }
  }

  static bool has_table(const Request& request) {
    return parse_sweeps(request).front().coefficient_sets.front()->rows.size() > 1;
  }

  Request merged(const Request& probe) {
    Request request = flags_;
    for (const auto& [key, value] : probe) {
      const bool applies = row_named(sweep_options(), "key", key).scope.takes(job_);
      if (applies && description_.accepts(key, job_) && (key != "calls" || flags_.contains("impl")))
        request.try_emplace(key, value);
    }
    set_option(request, "kernel", std::string(job_.name()));
    // Each sweep has inputs of its own, so that a kernel that remembers them fails only where a
    // command can repeat that.
    set_option(request, "seed", std::to_string(seed_ % (std::uint64_t{1} << 63U)));
    if (job_.is_matrix_optimizer() && !flags_.contains("shape")) fit_shapes_to_split(request);
    if (!flags_.contains("recipe") && description_.accepts("dtype", job_))
      request.try_emplace("dtype", OptionValue{{"fp32,bf16"}, "--dtype"});
    if (!description_.signature.is_class()) return request;
    request.insert(description_.defaults.begin(), description_.defaults.end());
    request.try_emplace("eager", OptionValue{{"yes"}, "--eager"});
    if (job_.is_matrix_optimizer()) tie_state_to_parameters(request);
    return request;
  }

  const Description& description_;
  const Request& flags_;
  Sweep given_;  ///< by the flags alone
  Job job_;
  const ProbeChoice& choice_;
  std::uint64_t seed_;
};

Implementation oracle_named(const std::string& text, Bench& bench) {
  return in_context("--oracle", [&] {
    Implementation oracle = Implementation::parse(text, {});
    if (oracle.kind != Implementation::Kind::python ||
        !bench.worker_for(oracle).ask({{{"do", "kind"}}}).fields.at("is_optimizer").get<bool>())
      throw InputError("expected an optimizer in Python: a class, a factory, or f(p, g, state)");
    return oracle;
  });
}

}  // namespace

KernelPlan plan_kernel(const Description& description, const std::string& kernel,
                       const ProbeChoice& choice) {
  return Planner(description, kernel, choice).plan();
}

std::vector<KernelPlan> plan_check(const Request& flags, const ProbeChoice& choice,
                                   const std::optional<std::string>& oracle,
                                   const RankChoice& ranks, Bench& bench, Devices& devices) {
  parse_sweeps(flags);  // a bad flag is reported before a worker starts
  for (const std::string& name : choice.only) {
    if (probe_named(name).is_for_ranks() && ranks.counts.empty())
      throw InputError("the probe {} needs --ranks, as in --ranks 2,4", name);
  }
  std::vector<KernelPlan> plans;
  for (const std::string& text :
       flags.contains("impl") ? items_of(flags.at("impl")) : std::vector<std::string>{"builtin"}) {
    const bool skips_formula = choice.skipped.contains("formula");
    Description description = describe(flags, text, bench, devices, !skips_formula);
    if (!description.signature.is_class()) {
      if (oracle || skips_formula)
        throw InputError("{} is for an optimizer class or an optax factory, which {} is not",
                         oracle ? "--oracle" : "--skip formula", in_quotes(text));
      if (description.kernels.empty()) description.ask_for_kernel();
    }
    if (!ranks.counts.empty()) description.signature.require_ranks(description.implementation.name);
    description.ranks = ranks;
    if (oracle) description.oracle = oracle_named(*oracle, bench);
    if (description.kernels.empty()) {
      refuse_flags_of_formulas(flags, {"impl", "impl-arg", "device", "dtype", "seed", "eager"});
      plans.push_back(plan_kernel(description, "", choice));
    }
    for (const std::string& kernel : description.kernels)
      plans.push_back(plan_kernel(description, kernel, choice));
  }
  return plans;
}

std::vector<Sweep> sweeps_in(const std::vector<KernelPlan>& plans) {
  std::vector<Sweep> sweeps;
  for (const KernelPlan& plan : plans) {
    for (const ProbePlan& probe : plan.probes) {
      for (const ShapeGroup& group : probe.groups) {
        for (const Request& request : group.requests) append(sweeps, parse_sweeps(request));
      }
    }
  }
  return sweeps;
}

}  // namespace muonbench
