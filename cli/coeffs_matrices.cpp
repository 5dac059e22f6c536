#include "cli/coeffs.hpp"
#include "cli/progress.hpp"
#include "harness/coeffs/documents.hpp"
#include "harness/coeffs/text.hpp"
#include "harness/subjects/devices.hpp"
#include "harness/sweep/expand.hpp"
#include "kernels/support/errors.hpp"
#include "kernels/support/text.hpp"

// `rank` and `fit`, which work on a sample of the user's matrices.

namespace muonbench::cli {
namespace {

std::optional<Index> count_from(const Arguments& arguments, const std::string& flag) {
  return whole_flag(arguments, flag, 1, 10'000);
}

Sweep sweep_from(const Arguments& arguments, const char* command, const char* usual_steps) {
  Request request = request_from(arguments);
  request.try_emplace("steps", OptionValue{{usual_steps}});
  request.try_emplace("device", OptionValue{{"cpu"}});
  const bool only_given = arguments.has("only");
  if (only_given && !arguments.has("coeffs")) throw InputError("--only needs the sets of --coeffs");
  Sweep sweep = parse_sweep(request);
  require_one(sweep.devices.size(), "--device", command);
  if (!arguments.has("coeffs")) sweep.coefficient_sets.clear();
  for (const CoefficientSet& set : coefficient_sets()) {
    if (!only_given) sweep.coefficient_sets.push_back(std::make_shared<const CoefficientSet>(set));
  }
  return sweep;
}

// A built-in set is simply absent at a step count that it has no rows for.
std::vector<Case> possible_choices(const Sweep& sweep) {
  std::vector<Case> choices = choices_of(sweep);
  const std::string first_obstacle = choices.front().skip_reason();
  std::erase_if(choices, [](const Case& c) { return !c.skip_reason().empty(); });
  if (choices.empty()) throw InputError("{}", first_obstacle);
  return choices;
}

std::vector<Case> one_case_an_input(Sweep sweep) {
  sweep.coefficient_sets.resize(1);
  sweep.steps.resize(1);
  sweep.dtypes.resize(1);
  sweep.variants.resize(1);
  sweep.norms.resize(1);
  return expand({sweep});
}

// Runs `job` under a progress bar, which is cleared however it ends.
template <class Job>
auto watched(Job job) {
  std::unique_ptr<Progress> bar;
  return job([&](std::size_t done, std::size_t total, const std::string& piece) {
    if (done == 0 || !bar) bar = std::make_unique<Progress>(total);
    if (done > 0) bar->advance();
    bar->show(printable(piece));
  });
}

/// All that comes before the work: the checks of the flags and files, the device and the sample.
class Study {
 public:
  Study(const Arguments& arguments, const Sweep& sweep)
      : choices(possible_choices(sweep)),
        rules{.max_polar_error = sweep.settings.limits.polar_error},
        destinations(coeffs_destinations(arguments, sweep.files)) {
    coeffs::SampleSize size{.checked = count_from(arguments, "check")};
    size.matrices =
        count_from(arguments, "sample").value_or(std::max(size.matrices, size.checked.value_or(0)));
    rules.finalists = count_from(arguments, "finalists").value_or(rules.finalists);
    set_threads(arguments);
    const std::vector<Case> inputs = one_case_an_input(sweep);
    require_finite_inputs(inputs);
    device = &devices_.get(devices_.resolve(sweep.devices.front()));
    origin = {arguments.command_line, device->info()};
    tell_notes({&sweep, 1}, devices_);

    sample = watched([&](const coeffs::Observer& observer) {
      return coeffs::take_sample(inputs, sweep.norms, size, observer);
    });
    std::ranges::for_each(sample.notes, tell);
  }

  std::vector<Case> choices;
  coeffs::RankingRules rules;
  Destinations destinations;
  Device* device = nullptr;
  coeffs::Origin origin;
  coeffs::Sample sample;

 private:
  Devices devices_;
};

ExitCode rank(const Arguments& arguments) {
  Study study(arguments, sweep_from(arguments, "rank", "3:8"));
  std::vector<coeffs::Standing> entrants;
  for (const Case& choice : study.choices) entrants.push_back({choice});
  const coeffs::Ranking ranking = watched([&](const coeffs::Observer& observer) {
    return coeffs::rank(entrants, study.sample, study.rules, *study.device, observer);
  });
  study.destinations.print(ranking_text(ranking, study.sample, study.device->info()));
  study.destinations.write("json", ranking_document(study.origin, ranking, study.sample));
  const bool settled = std::ranges::all_of(
      ranking.dtypes(), [&](Precision dtype) { return ranking.has_recommendation(dtype); });
  return study.destinations.exit_code(settled ? ExitCode::ok : ExitCode::wrong_result);
}

ExitCode fit(const Arguments& arguments) {
  const Sweep sweep = sweep_from(arguments, "fit", "5");
  require_one(sweep.steps.size(), "--steps", "fit");
  require_one(sweep.dtypes.size(), "--dtype", "fit");
  require_one(sweep.variants.size(), "--variant", "fit");
  require_one(sweep.norms.size(), "--normalize", "fit");
  if (const int steps = sweep.steps.front(); steps < 1 || steps > coeffs::most_fitted_steps)
    throw InputError("--steps: fit takes 1 to {}, not {}", coeffs::most_fitted_steps, steps);
  const coeffs::Degree degree = degree_from(arguments);
  Study study(arguments, sweep);

  const coeffs::Fit result = watched([&](const coeffs::Observer& observer) {
    return coeffs::fit(study.choices, degree, study.sample, study.rules, *study.device, observer);
  });
  study.destinations.print(fit_text(result, study.sample, study.device->info()));
  study.destinations.write("json", fit_document(study.origin, result, study.sample));
  if (!result.is_offered()) {
    tell(
        fmt::format("the fitted set is not offered, since {}; try --variant symmetric, a finer "
                    "dtype or fewer steps",
                    result.fitted().instability));
    return ExitCode::wrong_result;
  }
  study.destinations.write("out", coeffs::json_list(result.set->rows));
  if (const coeffs::Standing* rival = result.best_rival();
      rival != nullptr && rival->mean_polar_error() <= result.fitted().mean_polar_error()) {
    tell(fmt::format("the fit does not improve on {} here", rival->choice.coeffs().name));
  }
  return study.destinations.exit_code();
}

std::vector<Flag> study_flags(std::vector<Flag> flags) {
  flags.insert(
      flags.end(),
      {{"coeffs", "SET", "your sets, beside the built-in ones: files, or '[(a, b, c), ...]'"},
       {"only", "", "leave out the built-in sets that --coeffs does not name"},
       {"sample", "N", "matrices to take the singular values of (32)"},
       {"check", "N", "of those, how many the finalists run on (by their size)"},
       {"finalists", "N", "sets that run in the real precision, for each step count (2)"},
       {"device", "NAME", "where they run: cpu, auto, cuda or cuda:N (cpu)"},
       threads_flag()});
  std::ranges::copy(flags_as_in_run("input tensors layout shape seed dtype variant normalize eps "
                                    "eps-mode norm-factor extend transpose"),
                    std::back_inserter(flags));
  flags.push_back(json_flag());
  return flags;
}

}  // namespace

Command coeffs_rank_command() {
  return {"rank",
          "Rank the sets on your matrices by polar error and cost, and recommend one",
          {"coeffs rank --input momentum.safetensors --dtype bf16 --steps 3:8",
           "coeffs rank --input momentum.safetensors --coeffs fitted.json --max-polar-error 0.6",
           "coeffs rank --input cond:1e3 --shape 256x1024 --normalize frobenius,schatten4"},
          study_flags({{"steps", "N", "Newton-Schulz steps, or a range (3:8)"},
                       {"max-polar-error", "X",
                        "recommend the cheapest choice whose worst matrix is within this"}}),
          rank};
}

Command coeffs_fit_command() {
  std::vector<Flag> flags = study_flags({{"steps", "N", "Newton-Schulz steps (5)"}, degree_flag()});
  flags.push_back(out_flag());
  return {"fit",
          "Fit a set to your matrices, and check it in the real precision",
          {"coeffs fit --input momentum.safetensors --steps 5 --dtype bf16 --out fitted.json",
           "coeffs fit --input momentum.safetensors --tensors '*.up.*' --steps 7 --degree cubic"},
          flags,
          fit};
}

}  // namespace muonbench::cli
