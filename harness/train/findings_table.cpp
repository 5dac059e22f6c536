#include <fmt/format.h>

#include "harness/support/format.hpp"
#include "harness/train/findings.hpp"
#include "kernels/support/text.hpp"

namespace muonbench::train {
namespace {

void write_aligned(std::ostream& out, const std::vector<Row>& rows) {
  out << aligned(rows, "<" + std::string(rows.front().size() - 1, '>'));
}

std::string loss_text(double loss) { return fmt::format("{:.3f}", loss); }

void write_rates(std::ostream& out, const std::vector<Search>& searches) {
  std::vector<Row> rows{{"lr"}};
  for (const Attempt& attempt : searches.front().attempts)
    rows.front().push_back(number_text(attempt.rates.lr));
  for (const Search& search : searches) {
    Row& row = rows.emplace_back(Row{printable(search.contender->name)});
    for (const Attempt& attempt : search.attempts) {
      row.push_back(attempt.diverged_at() ? "diverged"
                                          : (&attempt == search.best() ? "*" : "") +
                                                loss_text(attempt.mean_curve().back().loss));
    }
  }
  out << "\nThe last validation loss at each learning rate; * marks the best\n";
  write_aligned(out, rows);
}

void write_curves(std::ostream& out, const Findings& findings) {
  std::vector<Row> rows{{"step", "lr"}};
  for (const std::int64_t step : findings.trainer->checked_steps())
    rows.front().push_back(std::to_string(step));
  rows.front().insert(rows.front().end(), {"sd", "accuracy"});
  for (const Search& search : findings.searches) {
    const Attempt* best = search.best();
    Row& row = rows.emplace_back(Row{printable(search.contender->name)});
    row.push_back(best != nullptr ? number_text(best->rates.lr) : "diverged");
    if (best == nullptr) continue;
    for (const Fit& fit : best->mean_curve()) row.push_back(loss_text(fit.loss));
    const std::optional<double> spread = best->spread();
    row.push_back(spread ? loss_text(*spread) : "-");
    row.push_back(fmt::format("{:.1f}%", 100 * best->mean_curve().back().accuracy));
  }
  out << "\nValidation loss by step, and at the end its deviation over seeds and the accuracy\n";
  write_aligned(out, rows);
}

}  // namespace

void write_table(std::ostream& out, const Findings& findings) {
  const Trainer& trainer = *findings.trainer;
  const Dataset& data = *trainer.data;
  const std::vector<Attempt>& attempts = findings.searches.front().attempts;
  const std::size_t seeds = attempts.front().runs.size();
  out << fmt::format("{}: {} examples to train on and {} to validate, {} features, {} classes\n",
                     printable(data.name), data.training.features.rows,
                     data.validation.features.rows, data.training.features.cols, data.classes)
      << fmt::format("{} parameters, batches of {}, {}\n", trainer.mlp->parameter_count(),
                     trainer.batch_size,
                     seeds > 1 ? fmt::format("the mean of {} seeds", seeds) : "one seed");
  if (attempts.size() > 1) write_rates(out, findings.searches);
  write_curves(out, findings);
  for (const Search& search : findings.searches) {
    const std::string name = printable(search.contender->name);
    if (search.ends_on_edge())
      out << name << " was best at the lowest or highest rate tried; widen --rates\n";
    if (search.best() != nullptr) continue;
    const Attempt& lowest = search.attempts.front();
    out << fmt::format("{} diverged by step {} at lr {}{}\n", name,
                       lowest.diverged_at().value_or(0), number_text(lowest.rates.lr),
                       attempts.size() > 1 ? ", and at every higher rate" : "");
  }
}

}  // namespace muonbench::train
