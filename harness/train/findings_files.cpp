#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "harness/report/context.hpp"
#include "harness/train/findings.hpp"
#include "kernels/support/text.hpp"

namespace muonbench::train {
namespace {

constexpr int findings_version = 1;

Json or_null(const auto& value) { return value ? Json(*value) : Json(); }

// One value for each checked step; null from where the loss was not finite.
void add_curve(Json& object, const std::vector<Fit>& curve, std::size_t steps) {
  for (std::size_t i = 0; i < steps; ++i) {
    object["validation_loss"].push_back(i < curve.size() ? Json(curve[i].loss) : Json());
    object["validation_accuracy"].push_back(i < curve.size() ? Json(curve[i].accuracy) : Json());
  }
}

Json attempt_json(const Attempt& attempt, std::size_t steps) {
  Json described{{"lr", attempt.rates.lr},
                 {"fallback_lr", or_null(attempt.rates.fallback_lr)},
                 {"diverged_at", or_null(attempt.diverged_at())},
                 {"last_loss_sd", or_null(attempt.spread())}};
  add_curve(described, attempt.mean_curve(), steps);
  for (const Run& run : attempt.runs) {
    Json one{{"seed", run.seed}, {"diverged_at", or_null(run.diverged_at)}};
    add_curve(one, run.curve, steps);
    described["runs"].push_back(std::move(one));
  }
  return described;
}

Json search_json(const Search& search, std::size_t steps) {
  const Case& c = search.contender->c;
  const Json none;
  const bool is_muon = c.is_matrix_optimizer();
  const Attempt* best = search.best();
  Json described{{"name", search.contender->name},
                 {"kernel", c.kernel_name()},
                 {"recipe", c.settings->recipe.empty() ? Json() : Json(c.settings->recipe)},
                 {"coeffs", is_muon ? Json(c.coeffs().name) : none},
                 {"steps", is_muon ? Json(c.steps()) : none},
                 {"dtype", is_muon ? Json(name_of(precision_names, c.dtype)) : none},
                 {"variant", is_muon ? Json(name_of(variant_names, c.recurrence().variant)) : none},
                 {"normalize", is_muon ? Json(name_of(all_norms, c.norm())) : none},
                 {"muon_elements", c.is_matrix_optimizer() ? c.input->model->muon_elements() : 0},
                 {"status", best != nullptr ? "trained" : "diverged"},
                 {"best_at_edge", search.ends_on_edge()},
                 {"best", best != nullptr ? attempt_json(*best, steps) : Json()}};
  for (const Attempt& attempt : search.attempts)
    described["search"].push_back(attempt_json(attempt, steps));
  return described;
}

}  // namespace

void write_json(std::ostream& out, const Findings& findings) {
  const Trainer& trainer = *findings.trainer;
  const Dataset& data = *trainer.data;
  Json all{{"training_version", findings_version},
           {"context", make_context(findings.command, {trainer.device->info()})},
           {"data",
            {{"name", data.name},
             {"training_examples", data.training.features.rows},
             {"validation_examples", data.validation.features.rows},
             {"features", data.training.features.cols},
             {"classes", data.classes}}},
           {"elements", trainer.mlp->parameter_count()},
           {"batch_size", trainer.batch_size},
           {"checked_steps", trainer.checked_steps()}};
  for (const Search& search : findings.searches)
    all["contenders"].push_back(search_json(search, trainer.checked_steps().size()));
  out << json_text(all) << '\n';
}

// A contender's name starts with its kernel's, so no spreadsheet takes it for a formula.
void write_csv(std::ostream& out, const Findings& findings) {
  const std::vector<std::int64_t> steps = findings.trainer->checked_steps();
  out << "contender,lr,best,seed,diverged,step,validation_loss,validation_accuracy\r\n";
  for (const Search& search : findings.searches) {
    const std::string name = replace_all(search.contender->name, "\"", "\"\"");
    for (const Attempt& attempt : search.attempts) {
      const bool is_best = &attempt == search.best();
      for (const Run& run : attempt.runs) {
        for (std::size_t i = 0; i < steps.size(); ++i) {
          out << fmt::format("\"{}\",{},{},{},{},{},{}\r\n", name, attempt.rates.lr, is_best,
                             run.seed, run.diverged_at.has_value(), steps[i],
                             i < run.curve.size()
                                 ? fmt::format("{},{}", run.curve[i].loss, run.curve[i].accuracy)
                                 : ",");
        }
      }
    }
  }
}

}  // namespace muonbench::train
