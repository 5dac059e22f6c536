#include <iostream>
#include <set>

#include "cli/coeffs.hpp"
#include "cli/progress.hpp"
#include "harness/coeffs/documents.hpp"
#include "harness/coeffs/figure.hpp"
#include "harness/coeffs/text.hpp"
#include "harness/subjects/devices.hpp"
#include "harness/sweep/expand.hpp"
#include "kernels/support/errors.hpp"
#include "kernels/support/text.hpp"

// `rank` and `fit`, which work on a sample of the user's matrices.

namespace muonbench::cli {
namespace {

std::optional<Index> count_from(const Arguments& arguments, const std::string& flag) {
  return arguments.parsed(flag, integer_between, 1, 10'000);
}

Sweep sweep_from(const Arguments& arguments, const char* command, const char* usual_steps) {
  Request request = request_from(arguments);
  request.try_emplace("steps", OptionValue{{usual_steps}});
  if (const std::string_view own = trainer_from(arguments).library.dtype; !own.empty())
    request.try_emplace("dtype", OptionValue{{std::string(own)}});
  request.try_emplace("device", OptionValue{{"cpu"}});
  const bool only_given = arguments.has("only");
  if (only_given && !arguments.has("coeffs")) throw InputError("--only needs --coeffs");
  Sweep sweep = parse_sweep(request);
  require_one(sweep.devices.size(), "--device", command);
  if (!arguments.has("coeffs")) sweep.coefficient_sets.clear();
  for (const CoefficientSet& set : coefficient_sets()) {
    if (!only_given) sweep.coefficient_sets.push_back(std::make_shared<const CoefficientSet>(set));
  }
  return sweep;
}

// Why the choice is not in the study, or nothing.
std::string why_left_out(const Case& choice, const Arguments& arguments,
                         const coeffs::Trainer& trainer) {
  if (std::string obstacle = choice.skip_reason(); !obstacle.empty()) return obstacle;
  if (arguments.has("single") && !coeffs::repeats_one_triple(choice.newton_schulz().schedule))
    return "--single is for sets that repeat one triple";
  return trainer.why_not(choice);
}

// A built-in set is simply absent where it has no rows or does not apply. The user hears of theirs.
std::vector<Case> possible_choices(const Sweep& sweep, const Arguments& arguments,
                                   const coeffs::Trainer& trainer) {
  std::vector<Case> choices;
  std::vector<std::string> reasons;
  std::set<std::string> notes;
  for (const Case& asked : choices_of(sweep)) {
    const Case choice = as_published(asked, arguments, trainer);
    const std::string& reason = reasons.emplace_back(why_left_out(choice, arguments, trainer));
    if (reason.empty()) {
      choices.push_back(choice);
    } else if (choice.coeffs().source.empty() || arguments.has("only")) {
      notes.insert(fmt::format("left out {}: {}", choice.coeffs().name, reason));
    }
  }
  if (choices.empty()) throw InputError("{}", reasons.back());
  std::ranges::for_each(notes, tell);
  return choices;
}

// They keep the user's eps, which may be what makes tiny momentum usable at all.
std::vector<Case> default_choices(Sweep sweep, const Arguments& arguments,
                                  const coeffs::Trainer& trainer) {
  sweep.coefficient_sets = mapped(trainer.default_sets(), [](std::string_view name) {
    return std::make_shared<const CoefficientSet>(row_named(coefficient_sets(), "set", name));
  });
  sweep.steps = {coeffs::default_steps};
  sweep.variants = {std::nullopt};
  sweep.norms = {Norm::frobenius};
  return mapped(choices_of(sweep), [&](const Case& asked) {
    Case choice = as_published(asked, arguments, trainer);
    choice.recurrence().normalisation.factor = 1;
    return choice;
  });
}

coeffs::RankingRules rules_from(const Arguments& arguments, const Sweep& sweep) {
  coeffs::RankingRules rules{.max_polar_error = sweep.settings.limits.polar_error,
                             .trainer = trainer_from(arguments),
                             .shares_norm = arguments.has("normalize")};
  rules.finalists = count_from(arguments, "finalists").value_or(rules.finalists);
  rules.defaults = default_choices(sweep, arguments, rules.trainer);
  return rules;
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
  /// `others` are choices that the sample must serve besides the sweep's.
  Study(const Arguments& arguments, const Sweep& sweep, std::vector<Case> others = {})
      : rules(rules_from(arguments, sweep)),
        choices(possible_choices(sweep, arguments, rules.trainer)),
        destinations(coeffs_destinations(arguments, sweep.files)),
        arguments_(&arguments) {
    coeffs::SampleSize size{.checked = count_from(arguments, "check")};
    size.matrices =
        count_from(arguments, "sample").value_or(std::max(size.matrices, size.checked.value_or(0)));
    set_threads(arguments);
    const std::vector<Case> inputs = one_case_an_input(sweep);
    require_finite_inputs(inputs);
    device = &devices_.get(devices_.resolve(sweep.devices.front()));
    tell_notes({&sweep, 1}, devices_);

    append(others, choices);
    append(others, rules.defaults);
    std::vector<Normalisation> normalisations;
    for (const Case& choice : others) {
      const Normalisation& rule = choice.recurrence().normalisation;
      if (!is_among(normalisations, rule)) normalisations.push_back(rule);
    }
    sample = watched([&](const coeffs::Observer& observer) {
      return coeffs::take_sample(inputs, normalisations, size, observer);
    });
    std::ranges::for_each(sample.notes, tell);
  }

  void write(const coeffs::Ranking& ranking, const std::string& findings, const Json& fields) {
    if (arguments_->has("emit")) {
      std::cerr << findings;
    } else {
      destinations.print(findings);
    }
    if (arguments_->has("svg") || arguments_->has("html")) {
      destinations.write("svg", figure_svg(ranking, sample));
      destinations.write("html", figure_page(ranking, sample, findings, arguments_->command_line));
    }
    if (arguments_->has("csv")) destinations.write("csv", ranking_csv(ranking, sample));
    destinations.write("json", document_of(*arguments_, *device, fields));
  }

  /// Prints the code for a choice, if that was asked for.
  void emit(const coeffs::Standing& standing) {
    if (arguments_->has("emit")) destinations.print(rules.trainer.code_for(standing.choice));
  }

  coeffs::RankingRules rules;
  std::vector<Case> choices;
  Destinations destinations;
  Device* device = nullptr;
  coeffs::Sample sample;

 private:
  const Arguments* arguments_;
  Devices devices_;
};

ExitCode rank(const Arguments& arguments) {
  const bool needs_one = arguments.has("emit") && !arguments.has("max-polar-error");
  const Sweep sweep = sweep_from(arguments, "rank", needs_one ? "5" : "3:8");
  if (needs_one)
    require_one(sweep.steps.size(), "--steps", "rank --emit, without --max-polar-error,");
  if (arguments.has("emit")) require_one(sweep.dtypes.size(), "--dtype", "rank --emit");
  Study study(arguments, sweep);
  const coeffs::Ranking ranking = watched([&](const coeffs::Observer& observer) {
    return coeffs::rank({study.choices.begin(), study.choices.end()}, study.sample, study.rules,
                        *study.device, observer);
  });
  const std::string findings = ranking_text(ranking, study.sample, study.device->info());
  study.write(ranking, findings, ranking_fields(ranking, study.sample));
  const bool settled = std::ranges::all_of(
      ranking.dtypes(), [&](Precision dtype) { return !ranking.recommended_in(dtype).empty(); });
  if (settled) study.emit(*ranking.recommended_in(sweep.dtypes.front()).front());
  return study.destinations.exit_code(settled ? Outcome{} : Outcome{Problem::wrong});
}

// Its set is a stand-in, until the fit has found the rows.
Case choice_to_fit(Sweep sweep, const Arguments& arguments) {
  sweep.coefficient_sets = {
      std::make_shared<const CoefficientSet>(CoefficientSet{"fitted", {{1, 0, 0}}})};
  const coeffs::Trainer trainer = trainer_from(arguments);
  Case choice = as_published(choices_of(sweep).front(), arguments, trainer);
  if (const std::string reason = trainer.why_not(choice); !reason.empty())
    throw InputError("{}", reason);
  return choice;
}

ExitCode fit(const Arguments& arguments) {
  const Sweep sweep = sweep_from(arguments, "fit", "5");
  require_one(sweep.steps.size(), "--steps", "fit");
  require_one(sweep.dtypes.size(), "--dtype", "fit");
  require_one(sweep.variants.size(), "--variant", "fit");
  require_one(sweep.norms.size(), "--normalize", "fit");
  if (const int steps = sweep.steps.front(); steps < 1 || steps > coeffs::most_fitted_steps)
    throw InputError("--steps: fit takes 1 to {}, not {}", coeffs::most_fitted_steps, steps);
  coeffs::FitGoal goal{degree_from(arguments), arguments.has("single")};
  if (arguments.has("protect"))
    goal.protect = items_of({arguments.values.at("protect"), "--protect"});
  const Case choice = choice_to_fit(sweep, arguments);
  Study study(arguments, sweep, {choice});

  const coeffs::Fit result = watched([&](const coeffs::Observer& observer) {
    return coeffs::fit(choice, study.choices, goal, study.sample, study.rules, *study.device,
                       observer);
  });
  const std::string findings = fit_text(result, study.sample, study.device->info());
  study.write(result.ranking, findings, fit_fields(result, study.sample));
  if (!result.is_offered()) {
    tell(
        fmt::format("the fitted set was rejected, since {}; try --variant symmetric, a higher "
                    "precision or fewer steps",
                    result.fitted().instability));
    return exit_code({Problem::wrong});
  }
  study.destinations.write("out", coeffs::json_list(result.set->rows));
  if (const Normalisation& rule = choice.recurrence().normalisation;
      arguments.has("out") && (rule.norm != Norm::frobenius || rule.factor != 1))
    tell(
        "--out holds the rows alone, so give the same --normalize and --norm-factor when you use "
        "it");
  study.emit(result.fitted());
  std::ranges::for_each(result.shortfalls(study.sample), tell);
  return study.destinations.exit_code();
}

std::vector<Flag> study_flags(const std::vector<Flag>& own, const std::vector<Flag>& outputs = {}) {
  const std::vector<Flag> options{
      {"coeffs", "SET",
       "your own sets, to compare with the built-in ones: files, or '[(a, b, c), ...]'"},
      {"only", "", "use only the sets that --coeffs names"},
      {"arithmetic", "NAME",
       "how to round: fused (once, like addmm) or unfused (after each operation, like a * X + B @ "
       "X) (the library's, or fused)"},
      {"library", "NAME",
       "score as this library computes, and keep to what it can take: torch, optax or nvidia"},
      {"sample", "N",
       "how many matrices of each checkpoint to sample for their singular values (32)"},
      {"check", "N", "how many sampled matrices to run the finalists on (depends on their size)"},
      {"finalists", "N",
       "for each step count, how many of the best-estimated sets to run in the real precision (2)"},
      {"device", "NAME", "device for the finalists: cpu, auto, cuda or cuda:N (cpu)"},
      threads_flag()};
  const std::vector<Flag> files{
      {"svg", "FILE", "write the figure as SVG", "Output"},
      {"html", "FILE", "write the figure and the tables as an HTML page", "Output"},
      {"csv", "FILE", "write a row for each choice and checkpoint", "Output"},
      json_flag,
      emit_flag};
  const std::vector<Flag> of_run = flags_as_in_run(
      "input tensors layout shape seed dtype variant normalize eps eps-mode norm-factor extend "
      "transpose");
  return all_flags({own, options, of_run, files, outputs});
}

}  // namespace

Command coeffs_rank_command() {
  return {"rank",
          "Rank the sets on your matrices by polar error and cost, and recommend one",
          {"coeffs rank --input momentum.safetensors --dtype bf16 --steps 3:8",
           "coeffs rank --input momentum.safetensors --coeffs fitted.json --max-polar-error 0.6",
           "coeffs rank --input step1000.safetensors,step20000.safetensors --steps 5 --emit torch",
           "coeffs rank --input cond:1e3 --shape 256x1024 --normalize frobenius,schatten4"},
          study_flags(
              {{"steps", "N", "Newton-Schulz steps, or a range (3:8)"},
               {"max-polar-error", "X",
                "recommend the cheapest choice whose polar error is at most this on every sampled "
                "matrix"},
               {"single", "", "rank only the sets that use the same (a, b, c) in every step"}}),
          rank};
}

Command coeffs_fit_command() {
  const std::vector<Flag> own{
      {"steps", "N", "Newton-Schulz steps (5)"},
      degree_flag,
      {"single", "", "fit one (a, b, c) for all steps, as torch.optim.Muon requires"},
      as_list(
          {"protect", "KIND",
           "layer kinds on which the fit must be no worse than the best existing set: globs, or "
           "worst"})};
  return {"fit",
          "Fit a set to your matrices, and check it in the real precision",
          {"coeffs fit --input momentum.safetensors --steps 5 --dtype bf16 --out fitted.json",
           "coeffs fit --input momentum.safetensors --dtype bf16 --emit torch",
           "coeffs fit --input momentum.safetensors --tensors '*.up.*' --steps 7 --degree cubic"},
          study_flags(own, {out_flag}),
          fit};
}

}  // namespace muonbench::cli
