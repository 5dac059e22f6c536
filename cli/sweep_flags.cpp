#include "cli/sweep_flags.hpp"

#include <cstdlib>
#include <set>

#include <cblas.h>

#include "harness/subjects/worker.hpp"
#include "harness/support/host.hpp"
#include "harness/support/interrupt.hpp"
#include "kernels/support/errors.hpp"
#include "kernels/support/lists.hpp"
#include "kernels/support/text.hpp"

namespace muonbench::cli {

std::vector<Flag> sweep_flags(Reach command) {
  std::vector<Flag> flags;
  for (const SweepOption& option : sweep_options()) {
    if ((option.reach & command) != command) continue;
    Flag& flag = flags.emplace_back(Flag{std::string(option.name), std::string(option.value_name),
                                         option.help, "Settings", false, option.value_name.empty(),
                                         option.is_axis() || option.is_repeatable()});
    if (!option.is_axis()) continue;
    flag.help += fmt::format(" ({})", option.axis_default);
    flag.group = "Axes (comma-separated lists; defaults in parentheses)";
  }
  return flags;
}

std::vector<Flag> sweep_flags(std::string_view names) {
  const std::vector<Flag> all = sweep_flags();
  return mapped(split(names, ' '), [&](auto name) { return row_named(all, "flag", name); });
}

Request request_from(const Arguments& arguments) {
  Request request;
  for (const auto& [name, values] : arguments.values) {
    if (find_row(sweep_options(), name) != nullptr) request[name] = {values, "--" + name};
  }
  return request;
}

void tell_notes(std::span<const Sweep> sweeps, const Devices& devices) {
  std::set<std::string> notes;
  for (const Sweep& sweep : sweeps) notes.insert(sweep.notes.begin(), sweep.notes.end());
  if (!devices.automatic_note().empty()) notes.insert(devices.automatic_note());
  std::ranges::for_each(notes, tell);
}

std::vector<Flag> worker_flags() {
  return {{"python", "PATH", "the Python interpreter for --impl (MUONBENCH_PYTHON, or python3)"},
          as_list({"preload", "MODULE",
                   "a Python module or FILE.py to import first, such as torch_npu for torch:npu"}),
          {"impl-timeout", "SECONDS",
           "stop an --impl that takes longer than this to load or to answer a call (300)"}};
}

WorkerOptions worker_options(const Arguments& arguments) {
  WorkerOptions options;
  if (const char* interpreter = std::getenv("MUONBENCH_PYTHON")) options.interpreter = interpreter;
  options.interpreter = arguments.value("python").value_or(options.interpreter);
  options.timeout_seconds =
      arguments.parsed("impl-timeout", number_between, 0.1, 1e6).value_or(options.timeout_seconds);
  if (!arguments.has("preload")) return options;
  for (const std::string& source : items_of({arguments.values.at("preload")})) {
    if (source.ends_with(".py") && !is_file(source))
      throw InputError("--preload: {}: there is no such file", source);
    options.preloaded.push_back(source.ends_with(".py") ? std::filesystem::absolute(source).string()
                                                        : source);
  }
  return options;
}

void refuse_idle_worker_flags(const Arguments& arguments, std::span<const Implementation> all) {
  const auto is_python = [](const Implementation& one) {
    return !one.is_ours() && one.kind != Implementation::Kind::library;
  };
  const bool are_ours = std::ranges::all_of(all, &Implementation::is_ours);
  const bool has_none = std::ranges::none_of(all, is_python);
  for (const auto& [flag, is_idle] :
       {std::pair{"python", has_none}, {"preload", has_none}, {"impl-timeout", are_ours}}) {
    if (!arguments.has(flag) || !is_idle) continue;
    if (are_ours && !arguments.has("impl"))
      throw InputError("--{} needs an --impl; without one, only muonbench's own kernels run", flag);
    tell(fmt::format("--{} was ignored: it applies to no --impl of these", flag));
  }
}

std::vector<Flag> rank_flags() {
  return {as_list({"ranks", "N,...",
                   fmt::format("numbers of processes, up to {}, to run a PyTorch class on under "
                               "torch.distributed",
                               RankChoice::most_ranks)}),
          as_list({"placement", "NAME,...",
                   "how parameters lie on the ranks: sharded (FSDP2), replicated (DDP), columns or "
                   "hybrid (the first two)"})};
}

RankChoice rank_choice(const Arguments& arguments, int launched) {
  auto values = arguments.values;
  return RankChoice::parse(values["ranks"], values["placement"], launched);
}

Flag threads_flag() { return {"threads", "N", "CPU threads (as many as this process may use)"}; }

void set_threads(const Arguments& arguments) {
  if (const auto threads = arguments.parsed("threads", integer_between, 1, 1024))
    use_threads(static_cast<int>(*threads));
  if (openblas_get_parallel() != OPENBLAS_OPENMP) {
    tell(
        "this OpenBLAS is not the OpenMP build, so CPU times will be poor; install "
        "libopenblas-openmp-dev and rebuild");
  }
#ifdef __x86_64__
  if (std::string_view(openblas_get_corename()) == "Prescott" &&
      __builtin_cpu_supports("avx2") != 0) {
    tell(
        "this OpenBLAS does not recognise the processor, and uses its slowest code; set "
        "OPENBLAS_CORETYPE to Haswell, or to SkylakeX with AVX-512");
  }
#endif
}

void require_finite_inputs(const std::vector<Case>& cases) {
  for (const InputSource* last = nullptr; const Case& c : cases) {
    throw_if_interrupted();
    if (std::exchange(last, c.input.get()) != c.input.get()) c.input->require_finite();
  }
}

}  // namespace muonbench::cli
