#include "harness/sweep/recipe.hpp"

#include "harness/support/data_files.hpp"
#include "harness/sweep/suite.hpp"
#include "kernels/support/errors.hpp"

namespace muonbench {
namespace {

Request settings_in(const DataFile& file) {
  const Suite recipe = parse_suite(file.text, file.path);
  if (recipe.sweeps.size() > 1)
    throw InputError("{}: a recipe has no [[sweep]]; pass this as --suite", file.path.string());
  for (const char* key : {"kernel", "impl", "device", "shape", "input", "model", "recipe"}) {
    if (const auto given = recipe.sweeps.front().find(key); given != recipe.sweeps.front().end())
      throw InputError("{}: a recipe has only an optimizer's settings; put this in a suite",
                       given->second.place);
  }
  return recipe.sweeps.front();
}

// A recipe's rates apply to Muon only. An element-wise optimizer uses the recipe's `fallback-`
// settings if it is that fallback, and otherwise its own defaults.
void adapt_to(const Job& job, const Request& flags, Request& recipe) {
  if (has<NewtonSchulzJob>(job)) return;
  for (const char* key : {"lr", "momentum", "nesterov", "momentum-form", "decay", "dtype"})
    recipe.erase(key);
  Request both = flags;
  both.insert(recipe.begin(), recipe.end());
  const Sweep muon = parse_sweep({{"kernel", {{"muon"}}}, {"fallback", both["fallback"]}});
  if (part_of<OptimizerChoice>(job)->optimizer !=
      part_of<OptimizerChoice>(muon.jobs.front())->optimizer) {
    for (const char* key : {"weight-decay", "betas", "adam-eps"}) recipe.erase(key);
    return;
  }
  for (const std::string key : {"lr", "weight-decay", "momentum"}) {
    if (both.contains("fallback-" + key)) recipe[key] = both.at("fallback-" + key);
  }
}

}  // namespace

std::vector<Sweep> parse_sweeps(Request request) {
  if (request.contains("recipe") || request.contains("model"))
    request.try_emplace("kernel", OptionValue{{"muon"}, "--kernel"});
  if (!request.contains("recipe")) return {parse_sweep(request)};

  const OptionValue recipes = request.at("recipe");
  const std::vector<Job> chosen = parse_sweep({{"kernel", request.at("kernel")}}).jobs;
  std::vector<Sweep> sweeps;
  for (const std::string& name : items_of(recipes)) {
    if (name == "none") {
      Request plain = request;
      plain.erase("recipe");
      sweeps.push_back(parse_sweep(plain));
      continue;
    }
    const DataFile file =
        in_context(recipes.place, [&] { return read_data_file("recipes", name, recipes.base); });
    for (const Job& job : chosen) {
      Request settings = settings_in(file);
      adapt_to(job, request, settings);
      Request one = request;
      one.merge(settings);
      one["kernel"].values = {std::string(kernel_name(job))};
      one["recipe"].values = {name};
      sweeps.emplace_back(parse_sweep(one)).settings.recipe = file.name;
    }
  }
  return sweeps;
}

std::vector<Sweep> sweeps_of(const Suite& suite, const Request& flags) {
  std::vector<Sweep> sweeps;
  for (const Request& own : suite.sweeps) {
    const bool has_lengths = own.contains("kernel") && !flags.contains("shape") &&
                             std::ranges::none_of(parse_sweep({{"kernel", own.at("kernel")}}).jobs,
                                                  has<NewtonSchulzJob>);
    Request request = flags;
    request.insert(own.begin(), own.end());
    for (Sweep& sweep : parse_sweeps(request))
      sweeps.emplace_back(std::move(sweep)).has_lengths = has_lengths;
  }
  return sweeps;
}

}  // namespace muonbench
