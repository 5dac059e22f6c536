#include <fstream>

#include <fmt/core.h>

#include "harness/probes/pack/folder.hpp"
#include "harness/probes/pack/pack.hpp"
#include "harness/probes/pack/stand_in.hpp"
#include "harness/probes/requests.hpp"
#include "harness/probes/twins.hpp"
#include "harness/subjects/python_device.hpp"
#include "harness/support/data_files.hpp"
#include "kernels/support/atomic_file.hpp"
#include "kernels/support/errors.hpp"

namespace muonbench {
namespace {

constexpr const char* run_script =
    R"("""Plays this folder's probes on your kernel, and saves the results here. See --help."""

import sys

sys.dont_write_bytecode = True
try:
    from muonbench_worker.runner import main
except Exception as error:
    print(f"run.py: it needs Python 3.10, NumPy and the whole folder: {error}", file=sys.stderr)
    sys.exit(3)
main()
)";

// For kernels that decline shapes. Larger multiples and inputs would make up most of a pack.
constexpr Index largest_multiple = 128;
constexpr Index most_rounded_elements = 5 << 18;

Index input_elements(const Case& c) { return c.input->period() * (1 + c.input->gradient_count()); }

/// Has the check's own code ask a stand-in for all that it may ask any kernel.
class Rehearsal {
 public:
  using Json = nlohmann::json;

  Rehearsal(Request flags, const ProbeChoice& choice) : flags_(std::move(flags)), choice_(choice) {
    set_option(flags_, "device", "cpu");
    set_option(flags_, "impl", "stand_in:kernel");
  }

  [[nodiscard]] const pack::StandIn& stand_in() const { return stand_in_; }
  Devices& devices() { return devices_; }

  /// Gives the plans of that kind of kernel.
  std::vector<KernelPlan> plan(const std::string& kind) {
    stand_in_.kind = kind;
    Request flags = flags_;
    searches_recipes_ = kind != "function" && !choice_.skipped.contains("formula") &&
                        !flags.contains("recipe") &&
                        job_named(first_kernel(flags)).is_matrix_optimizer();
    if (searches_recipes_) set_option(flags, "recipe", "none");
    const std::size_t signature = scenarios().size();
    std::vector<KernelPlan> plans = plan_check(flags, choice_, {}, {}, bench_, devices_);
    label({{"own", own_options(plans.front().description, flags_)}});
    scenarios().at(signature).labels = Json::object();  // which tells the runner the kind
    return plans;
  }

  void record(const KernelPlan& plan) {
    Description description = plan.description;
    description.has_searched_recipes = searches_recipes_;
    if (searches_recipes_) record_search(description, plan.kernel);
    for (const ProbePlan& probe : plan_kernel(description, plan.kernel, choice_).probes) {
      for (const ShapeGroup& group : probe.groups) {
        for (const Request& request : group.requests)
          record_shapes(description, probe.probe->name, request);
      }
    }
    if (!description.signature.is_class()) return;
    // Packed state has all the twins that other state has, and more.
    description.has_packed_state = description.is_rehearsal = true;
    const KernelPlan twins = plan_kernel(description, plan.kernel, choice_);
    if (std::ranges::none_of(twins.probes, &ProbePlan::is_twin)) return;
    for (unsigned unusual = 0, ways = 1; unusual < ways; ++unusual)
      ways = std::max(ways, 1U << record_twins(twins, unusual));
  }

  // Which products are asked for depends on how many bits the first ones show.
  void record_device() {
    stand_in_.kind = "device";
    const auto open_with = [&](int operand_bits, int sum_bits) {
      stand_in_.operand_bits = operand_bits;
      stand_in_.sum_bits = sum_bits;
      open_python_device(DeviceChoice::parse("torch:cpu"), {});
    };
    for (int bits = 5; bits <= 28; ++bits) open_with(23, bits);
    for (int bits = 5; bits < 23; ++bits) open_with(bits, 23);
    for (const int bits : {7, 10}) open_with(bits, 7);
    label(Json::object());
  }

 private:
  std::vector<pack::StandIn::Recorded>& scenarios() { return stand_in_.scenarios; }

  // Of the scenarios that have no labels yet. Gives the first of them.
  std::size_t label(Json labels) {
    labels["for"] = stand_in_.kind;
    for (auto& scenario : std::span(scenarios()).subspan(labelled_)) scenario.labels = labels;
    return std::exchange(labelled_, scenarios().size());
  }

  // Those that stay at the class's defaults.
  [[nodiscard]] Json own_options(const Description& description, const Request& request) const {
    Json own = Json::array();
    if (flags_.contains("recipe") && flags_.at("recipe").values.back() != "none") return own;
    for (const std::string& option : description.mapped) {
      if (!request.contains(option)) own.push_back(option);
    }
    return own;
  }

  // A function gets arrays of another type only if it has a parameter to say so.
  Json needed_parameters(const Description& description, const Case& c) {
    Json needed = Json::array();
    if (description.signature.is_class()) return needed;
    const Case usual = description.ordinary_case(devices_);
    if (!flags_.contains("dtype") && c.dtype != usual.dtype)
      needed.push_back(Json::array({"dtype", "precision"}));
    if (!flags_.contains("param-dtype") && c.job.parameter_type != usual.job.parameter_type)
      needed.push_back(Json::array({"param_dtype"}));
    return needed;
  }

  std::size_t record_cases(const Description& description, const std::string& probe,
                           const Request& request, const Json& conditions = Json::array()) {
    const std::size_t first = labelled_;
    for (Case c : cases_of(request, devices_)) {
      if (!c.skip_reason().empty()) continue;
      Settings settings = *c.settings;
      settings.probe = probe;
      c.settings = std::make_shared<Settings>(std::move(settings));
      const Input input = load(*c.input);
      const std::vector<PlannedPart> parts{{c}};
      TimedChecks checks;
      try {
        const std::unique_ptr<Subject> subject = bench_.subject_for(parts, input, checks);
        for (int call = 0; call < c.settings->calls; ++call) subject->compute();
      } catch (const Unsupported&) {  // NOLINT(bugprone-empty-catch): the judge will find the same
      }
      label({{"probe", probe},
             {"own", own_options(description, request)},
             {"needs", needed_parameters(description, c)},
             {"if", conditions}});
    }
    return first;
  }

  void record_shapes(const Description& description, const std::string& probe,
                     const Request& request) {
    std::size_t last = record_cases(description, probe, request);
    if (last == labelled_) return;
    const Case c = cases_of(request, devices_).front();
    // Newton-Schulz, with its one array, is what most often takes only some shapes.
    const Index most =
        std::max(most_rounded_elements, c.is_optimizer() ? 0 : 2 * input_elements(c));
    for (const Request& rounded : reshapings(request, c, description.flags, largest_multiple)) {
      try {
        if (input_elements(cases_of(rounded, devices_).front()) > most) return;
        const std::size_t next =
            record_cases(description, probe, rounded, Json::array({{last, "declined"}}));
        if (next < labelled_) last = next;
      } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): a --split may not fit it
      }
    }
  }

  // Each recipe gives a class the same arguments, and differs only in what is expected.
  void record_search(Description description, const std::string& kernel) {
    description.flags = without_inputs(description.flags);
    const KernelPlan plan = plan_kernel(description, kernel, {.only = {"recipe"}});
    for (const ShapeGroup& group : plan.probes.at(0).groups) {
      for (Request request : group.requests) {
        request.erase("seed");
        request.insert(description.flags.begin(), description.flags.end());
        record_cases(description, "", request);
      }
    }
  }

  // Labels the new scenarios, whose outcomes become conditions for all that get `labels` later.
  void label_as_conditions(Json& labels) {
    for (std::size_t i = label(labels); i < labelled_; ++i) {
      scenarios()[i].labels["if"] = labels["if"];
      labels["if"].push_back({i, scenarios()[i].outcome});
    }
  }

  // For a class that answers the first guesses in one way. Gives the number of those guesses.
  unsigned record_twins(const KernelPlan& plan, unsigned unusual) {
    const Description& description = plan.description;
    Json of_class{{"own", own_options(description, flags_)}, {"if", Json::array()}};
    TwinProbes twins(description, description.ordinary_case(devices_), bench_);
    stand_in_.guesses = 0;
    stand_in_.unusual_guesses = unusual;
    twins.try_tensors();
    const unsigned guesses = stand_in_.guesses;
    label_as_conditions(of_class);
    for (const ProbePlan& probe : filtered(plan.probes, std::mem_fn(&ProbePlan::is_twin))) {
      of_class["probe"] = probe.probe->name;
      ProbeResult result{probe.probe};
      Json of_twin = of_class;
      twins.run(result, [&](const std::string& name, const auto&...) {
        if (name.empty()) return label_as_conditions(of_twin);
        const std::size_t first = label(std::exchange(of_twin, of_class));
        for (std::size_t i = first + 2; i < labelled_; ++i)
          scenarios()[i].labels["unless_same"] = {first, first + 1};
      });
    }
    return guesses;
  }

  Request flags_;
  const ProbeChoice& choice_;
  pack::StandIn stand_in_;
  Devices devices_;
  Bench bench_{devices_, {.timing = false, .tune = false}};
  std::size_t labelled_ = 0;
  bool searches_recipes_ = false;
};

nlohmann::json known_coefficient_sets() {
  return mapped(coefficient_sets(), [](const CoefficientSet& set) {
    const auto row_of = [](const Coefficients& row) { return std::array{row.a, row.b, row.c}; };
    return nlohmann::json{{"name", set.name},
                          {"rows", mapped(set.rows, row_of)},
                          {"repeats_last", set.extend == Extend::repeat_last}};
  });
}

std::uintmax_t write_files(const std::filesystem::path& folder, const FlagValues& given,
                           const pack::StandIn& stand_in) {
  std::vector<std::string> names;
  std::uintmax_t bytes = 0;
  const auto write = [&](const std::string& name, const auto& contents) {
    std::filesystem::create_directories((folder / name).parent_path());
    replace_file(folder / names.emplace_back(name), contents);
    bytes += std::filesystem::file_size(folder / name);
  };
  const auto text = [](const auto& all) { return [&all](std::ostream& out) { out << all; }; };
  nlohmann::json recording = stand_in.recording();
  recording["coefficient_sets"] = known_coefficient_sets();
  write("run.py", text(run_script));
  write("flags.json", text(nlohmann::json(given)));
  write("scenarios.json", text(recording));
  write("inputs.safetensors", [&](std::ostream& out) { stand_in.write_arrays(out); });
  for (const auto& [name, source] : embedded_files()) {
    const std::filesystem::path file(name);
    if (file.parent_path() == "cli/python/muonbench/_worker")
      write("muonbench_worker/" + file.filename().string(), text(source));
  }
  pack::write_seal(folder / "pack.json", names);
  return bytes;
}

void require_new(const std::filesystem::path& folder) {
  std::error_code error;
  if (folder.empty()) throw InputError("--pack needs the name of a folder");
  if (std::filesystem::exists(folder, error) &&
      !(std::filesystem::is_directory(folder, error) && std::filesystem::is_empty(folder, error)))
    throw InputError("--pack: {} is in use; name a new or empty folder", folder.string());
}

}  // namespace

std::uintmax_t write_pack(
    const std::filesystem::path& folder, const FlagValues& given, Request flags,
    const ProbeChoice& choice,
    const std::function<void(const std::vector<KernelPlan>&, Devices&)>& vet) {
  require_new(folder);
  const bool has_formula = !choice.skipped.contains("formula");
  if (has_formula && !flags.contains("kernel") && !flags.contains("recipe")) {
    throw InputError(
        "--pack needs --kernel, as in --kernel adamw; for a class with a formula of its own, pass "
        "--skip formula");
  }
  std::vector<std::string> kinds{"function", "torch", "jax"};
  if (has_formula && first_kernel(flags) == newton_schulz_name) kinds.resize(1);
  if (!has_formula) kinds.erase(kinds.begin());

  Rehearsal rehearsal(std::move(flags), choice);
  for (const std::string& kind : kinds) {
    const std::vector<KernelPlan> plans = rehearsal.plan(kind);
    if (kind == kinds.front()) {
      vet(plans, rehearsal.devices());
      if (std::error_code error; !std::filesystem::create_directories(folder, error) && error)
        throw InputError("--pack: cannot make {}: {}", folder.string(), error.message());
    }
    for (const KernelPlan& plan : plans) rehearsal.record(plan);
  }
  rehearsal.record_device();
  require_new(folder);
  return write_files(folder, given, rehearsal.stand_in());
}

}  // namespace muonbench
