#include "harness/probes/description.hpp"

#include "harness/probes/requests.hpp"
#include "harness/run/training.hpp"
#include "harness/sweep/suite.hpp"
#include "kernels/support/errors.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

using nlohmann::json;

// A table that we know goes by its name, in ids and beside recipes.
std::string by_name_if_known(const std::string& coefficients) {
  const CoefficientSet given = parse_coefficient_set(coefficients, {});
  const auto sets = coefficient_sets();
  const auto known = std::ranges::find(sets, given.rows, &CoefficientSet::rows);
  return known == sets.end() || !given.source.empty() ? coefficients : known->name;
}

void read_defaults(const json& mapping, Description& description) {
  for (const auto& [option, value] : mapping.at("defaults").items()) {
    const std::string place = fmt::format("the class's own --{}", option);
    std::string text = value.get<std::string>();
    if (option == "coeffs") text = in_context(place, [&] { return by_name_if_known(text); });
    description.defaults[option] = {{text}, place};
  }
  for (const auto& parameter : mapping.at("parameters").items())
    description.mapped.insert(parameter.key());
  for (const std::string& option : mapping.at("fixed").get<std::vector<std::string>>()) {
    description.mapped.erase(option);
    if (!description.defaults.contains(option)) continue;
    if (description.flags.contains(option) &&
        changes_case(description.flags, option, description.defaults.at(option)))
      throw InputError("--{} contradicts the --impl-arg for it; give only one", option);
    description.flags.insert(description.defaults.extract(option));
  }
}

void note_mapping(const json& mapping, Description& description) {
  const auto note = [&](const char* topic, const std::vector<std::string>& items) {
    if (!items.empty()) description.notes.emplace_back(topic, join(items, ", "));
  };
  std::vector<std::string> mapped;
  for (const auto& [option, name] : mapping.at("parameters").items())
    mapped.push_back(fmt::format("--{} to {}", option, name.get<std::string>()));
  std::vector<std::string> unmapped;
  for (const auto& [option, why] : mapping.at("unmapped").items()) {
    const std::string reason = why.get<std::string>();
    unmapped.push_back(fmt::format("--{} ({})", option, reason.empty() ? "no argument" : reason));
  }
  note("mapped", mapped);
  note("not mapped", unmapped);
  note("not varied", mapping.at("others").get<std::vector<std::string>>());
}

bool has_recipe(const Request& flags) {
  return flags.contains("recipe") && flags.at("recipe").values.back() != "none";
}

void describe_class(Description& description, const json& mapping, Bench& bench, Devices& devices) {
  const Request given = description.flags;
  const std::string& kernel = description.kernels.front();
  description.flags.try_emplace("kernel", OptionValue{{kernel}, "--kernel"});
  description.takes_table = mapping.at("takes_table");
  read_defaults(mapping, description);
  note_mapping(mapping, description);
  if (has_recipe(given)) {
    description.defaults.clear();  // the recipe's are passed to it
  } else if (job_named(kernel).is_matrix_optimizer() && !given.contains("recipe")) {
    if (!given.contains("kernel") && kernel == "muon") description.flags.erase("kernel");
    adopt_nearest_recipe(description, bench, devices);
    description.flags.try_emplace("kernel", OptionValue{{kernel}, "--kernel"});
  } else {
    Request own = description.defaults;
    std::erase_if(own, [&](const auto& entry) { return given.contains(entry.first); });
    if (!own.empty()) description.notes.emplace_back("defaults", flags_text(own));
  }
  description.kernels = items_of(description.flags.at("kernel"));
}

// An element-wise class may keep less than fp32 for fp32 parameters, which no signature shows.
void read_state_types(Description& description, Bench& bench, Devices& devices) {
  const Case c = description.ordinary_case(devices);
  if (c.orthogonalises() || description.flags.contains("state-dtype")) return;
  const Implementation& one = description.implementation;
  Trained trained;
  try {
    Trainee trainee(one, bench, c, true);
    // Libraries keep the state of small tensors in fp32.
    trained =
        trainee.play(Training{{{{0}, {64, 128}}}}.build().steps(1, 1), {0}, {.use = Use::guessed});
  } catch (const std::runtime_error&) {
    return;  // the cases will show what is wrong
  }
  if (trained.state_roundoff() == 0) return;
  description.notes.emplace_back("state", join(trained.state_types, ", "));
  description.has_packed_state = trained.has_packed_state();
  if (!description.has_packed_state)
    set_option(description.flags, "state-dtype",
               trained.state_roundoff() == 0x1p-8 ? "bf16" : "fp16");
}

// SignSGD is no SGD, but MyAdamW is an AdamW. So a guess from a name stands only if the class
// passes an ordinary case as that optimizer, or fails it by a slip that we know.
std::string doubt_in_guess(const Description& description, Bench& bench, Devices& devices) {
  const Verdict verdict = run_alone(description.ordinary_case(devices), bench).verdict;
  if (verdict.status == Status::error)
    return fmt::format("its name suggests {}, but it cannot be stepped as that",
                       description.kernels.front());
  if (verdict.status != Status::fail || !verdict.looks_like.empty()) return "";
  return fmt::format("its name suggests {}, but it computes something else",
                     description.kernels.front());
}

// Before a kernel's worker starts, since some devices serve one process at a time.
void open_python_devices(const Sweep& sweep, Devices& devices) {
  for (const DeviceChoice& choice : sweep.devices) {
    if (choice.is_python()) devices.get(choice);
  }
}

void require_device_for(const Description& description, const Sweep& sweep) {
  const Signature& signature = description.signature;
  const auto fits = [&](const DeviceChoice& device) {
    return !device.is_python() || device.library() == signature.library();
  };
  if (!signature.is_python() || std::ranges::any_of(sweep.devices, fits)) return;
  const DeviceChoice& device = sweep.devices.front();
  throw InputError("{} works on {} arrays, so it cannot run on {}{}",
                   description.implementation.name, signature.library(), device.name(),
                   signature.is_class()
                       ? ""
                       : fmt::format("; if it takes those of {0}, set ARRAYS = \"{0}\" in its file",
                                     device.library()));
}

std::vector<Description> describe_python(const Request& flags, RunOptions& options,
                                         Devices& devices) {
  std::vector<Description> all;
  if (!flags.contains("impl")) return all;
  open_python_devices(parse_sweeps(flags).front(), devices);
  Bench bench(devices, {.timing = false, .tune = false, .worker = options.worker});
  for (const std::string& text : items_of(flags.at("impl"))) {
    try {
      all.push_back(describe(flags, text, bench, devices));
    } catch (const InputError&) {
      throw;
    } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): each case reports it
    }
  }
  *options.started_workers = std::move(bench).take_workers();
  return filtered(all, [](const Description& one) {
    return one.signature.is_python() && !one.signature.is_several_kernels();
  });
}

std::vector<Sweep> sweeps_for_class(Suite suite, const Request& flags, Description description) {
  description.flags["impl"] = flags.at("impl");
  if (flags.contains("param-dtype")) tie_state_to_parameters(description.flags);
  for (Request& own : suite.sweeps)
    own.insert(description.defaults.begin(), description.defaults.end());
  std::vector<Sweep> sweeps = sweeps_of(suite, description.flags);
  for (const auto& [topic, text] : description.notes)
    sweeps.front().notes.push_back(fmt::format("{}: {}", topic, text));
  return sweeps;
}

// No model of rounding covers packed state, so a run can judge that only as it is told to.
bool lacks_formula(const Description& one) {
  return one.signature.is_class() &&
         (one.kernels.empty() || (one.has_packed_state && !one.is_told_kernel));
}

std::vector<Sweep> sweeps_without_formula(Suite suite, Request flags, const Description& one) {
  const std::vector<std::string_view> of_any = split(
      "impl impl-arg device dtype seed eager shape model iterations memory-budget min-time "
      "max-time cache",
      ' ');
  refuse_flags_of_formulas(flags, of_any);
  for (Request& own : suite.sweeps) {
    // Nobody asked for the first look's fp16, in which the eps of many classes is 0.
    std::erase_if(own, [&](const auto& entry) {
      return !is_among(of_any, entry.first) || (entry.first == "dtype" && suite.name == "quick");
    });
  }
  flags["impl"] = one.flags.at("impl");
  std::vector<Sweep> sweeps = sweeps_of(suite, flags);
  for (Sweep& sweep : sweeps) {
    sweep.jobs = {unknown_job()};
    sweep.settings.doubt = one.doubt;
  }
  return sweeps;
}

std::set<std::string> kernels_in(const std::vector<Sweep>& sweeps) {
  std::set<std::string> kernels;
  for (const Sweep& sweep : sweeps) {
    for (const Job& job : sweep.jobs) kernels.emplace(job.name());
  }
  return kernels;
}

std::vector<Sweep> sweeps_for_functions(const Suite& suite, Request flags,
                                        const std::vector<Description>& functions) {
  std::vector<Sweep> sweeps = sweeps_of(suite, flags);
  const std::set<std::string> present = kernels_in(sweeps);
  const bool is_one_optimizer = present.size() == 1 && *present.begin() != newton_schulz_name;
  std::map<std::string, std::string> kernel_of;
  for (const Description& function : functions) {
    // A suite, a recipe or a model that is for one optimizer says more than a name does.
    const bool is_told =
        function.is_told_kernel || (is_one_optimizer && !function.signature.is_newton_schulz() &&
                                    (function.kernels.empty() || !flags.contains("model")));
    if (is_told) continue;
    if (function.kernels.empty()) function.ask_for_kernel();
    kernel_of[function.implementation.name] = function.kernels.front();
  }
  if (kernel_of.empty()) return sweeps;
  const auto wanted = mapped(kernel_of, [](const auto& entry) { return entry.second; });
  if (!std::ranges::all_of(wanted, [&](const auto& kernel) { return present.contains(kernel); })) {
    flags["kernel"] = {wanted, "--kernel"};
    sweeps = sweeps_of(suite, flags);
  }

  std::vector<Sweep> kept;
  for (const Sweep& sweep : sweeps) {
    for (const Job& job : sweep.jobs) {
      Sweep own = sweep;
      own.jobs = {job};
      std::erase_if(own.implementations, [&](const Implementation& one) {
        return kernel_of.contains(one.name) && kernel_of.at(one.name) != job.name();
      });
      // Our kernels and the peers are there to be compared with the user's.
      const auto is_users = [](const Implementation& one) {
        return !one.is_ours() && one.kind != Implementation::Kind::peer;
      };
      if (std::ranges::any_of(own.implementations, is_users)) kept.push_back(std::move(own));
    }
  }
  return kept;
}

std::vector<Sweep> sweeps_for_all(const Suite& suite, const Request& flags,
                                  std::vector<Description> all) {
  std::vector<Sweep> unknown;
  Request rest = flags;
  for (const Description& one : filtered(all, lacks_formula)) {
    append(unknown, sweeps_without_formula(suite, flags, one));
    std::vector<std::string>& others = rest.at("impl").values = items_of(rest.at("impl"));
    std::erase(others, one.flags.at("impl").values.front());
    if (others.empty()) return unknown;
  }
  std::erase_if(all, lacks_formula);
  const auto is_class = [](const Description& one) { return one.signature.is_class(); };
  const Description* first_class = first_where(all, is_class);
  std::vector<Sweep> sweeps = first_class != nullptr ? sweeps_for_class(suite, rest, *first_class)
                                                     : sweeps_for_functions(suite, rest, all);
  append(sweeps, unknown);
  return sweeps;
}

}  // namespace

bool Description::accepts(std::string_view option, const Job& job) const {
  if (!signature.is_class()) return signature.accepts(option);
  if (option == "filter") return signature.library() == "torch";
  constexpr std::array of_inputs{"kernel",     "shape",       "input", "input-scale",
                                 "iterations", "calls",       "seed",  "response",
                                 "eager",      "param-dtype", "guard"};
  // Muon's --dtype is that of its Newton-Schulz. For the rest it is the parameters'.
  const std::string_view storage = job.is_matrix_optimizer() ? "state-dtype" : "dtype";
  return option == storage || mapped.contains(option) || is_among(of_inputs, option);
}

Case Description::ordinary_case(Devices& devices) const {
  Request request = without_inputs(flags);
  request.insert(defaults.begin(), defaults.end());
  request.try_emplace("eager", OptionValue{{"yes"}, "--eager"});
  set_option(request, "kernel", kernels.empty() ? "sgd" : kernels.front());
  set_option(request, "shape", "24x40");
  if (!kernels.empty() && job_named(kernels.front()).is_matrix_optimizer())
    fit_shapes_to_split(request);
  return cases_of(request, devices).front();
}

void Description::ask_for_kernel() const {
  throw InputError("say which optimizer {} is, with --kernel {}{}",
                   in_quotes(implementation.function), join(names_in(optimizers()), ", "),
                   doubt.empty() ? "" : "; " + doubt);
}

Description describe(Request flags, const std::string& text, Bench& bench, Devices& devices,
                     bool wants_formula) {
  flags["impl"] = {{text}, "--impl", flags["impl"].base};
  const Sweep sweep = parse_sweeps(flags).front();
  open_python_devices(sweep, devices);
  Description description{sweep.implementations.front(), flags};
  const Implementation& implementation = description.implementation;
  if (implementation.is_ours()) description.flags.erase("impl");
  if (implementation.kind == Implementation::Kind::python)
    description.signature = Signature(bench.worker_for(implementation), implementation.function);
  require_device_for(description, sweep);

  const Signature& signature = description.signature;
  description.is_told_kernel =
      flags.contains("kernel") || (has_recipe(flags) && !signature.is_newton_schulz());
  description.kernels = !description.is_told_kernel ? signature.kernels()
                        : flags.contains("kernel")  ? items_of(flags.at("kernel"))
                                                    : std::vector{first_kernel(flags)};
  if (!signature.is_class()) return description;
  if (!wants_formula) description.kernels.clear();
  if (description.kernels.empty()) {
    // It is refused here if its constructor needs an argument.
    bench.worker_for(implementation).ask({{{"do", "mapping"}, {"kernel", ""}}});
    return description;
  }

  const std::string kernel(job_named(description.kernels.front()).name());
  if (kernel == newton_schulz_name)
    throw InputError("--kernel {} is not an optimizer, but this --impl is an optimizer class",
                     kernel);
  const json mapping =
      bench.worker_for(implementation).ask({{{"do", "mapping"}, {"kernel", kernel}}}).fields;
  Description known = description;
  describe_class(known, mapping, bench, devices);
  read_state_types(known, bench, devices);
  // AdamWFused claims to be AdamW, unless it has numbers to set that AdamW does not have.
  const Signature::Mention named = signature.named_optimizer().value_or(Signature::Mention{});
  const bool is_claimed = description.is_told_kernel || named.is_whole_name ||
                          (named.starts_name && !mapping.at("has_other_numbers"));
  if (!is_claimed && !known.has_packed_state)
    description.doubt = doubt_in_guess(known, bench, devices);
  bench.worker_for(implementation).suspend();
  if (description.doubt.empty()) return known;
  description.kernels.clear();
  return description;
}

void refuse_flags_of_formulas(const Request& flags, const std::vector<std::string_view>& of_any) {
  for (const auto& [name, value] : flags) {
    if (is_among(of_any, name)) continue;
    throw InputError(
        "--{} needs a formula that muonbench judges; name one with --kernel, or set the class's "
        "own arguments with --impl-arg",
        name);
  }
}

void tie_state_to_parameters(Request& request) {
  for (const auto& [from, to] :
       {std::pair{"state-dtype", "param-dtype"}, {"param-dtype", "state-dtype"}}) {
    if (request.contains(from)) request.try_emplace(to, request.at(from));
  }
}

std::vector<Sweep> sweeps_for_run(const Suite& suite, const Request& flags, const RankChoice& ranks,
                                  RunOptions& options, Devices& devices) {
  const std::vector<Description> all = describe_python(flags, options, devices);
  std::vector<Sweep> sweeps = sweeps_for_all(suite, flags, all);
  if (ranks.counts.empty()) return sweeps;
  for (const Description& one : all) one.signature.require_ranks(one.implementation.name);
  for (Sweep& sweep : sweeps) {
    sweep.layouts = ranks.layouts();
    for (const Implementation& one : sweep.implementations) {
      if (one.kind != Implementation::Kind::python) Signature().require_ranks(one.name);
    }
  }
  return sweeps;
}

}  // namespace muonbench
