#include "harness/coeffs/libraries.hpp"

#include <cmath>

#include "harness/coeffs/design.hpp"
#include "harness/coeffs/ranking.hpp"
#include "harness/coeffs/text.hpp"
#include "kernels/support/errors.hpp"
#include "kernels/support/text.hpp"
#include "reference/rounding.hpp"
#include "reference/schedule_analysis.hpp"

// The interfaces are those of PyTorch 2.13, optax 0.2.9 and Emerging-Optimizers 0.3.0.

namespace muonbench::coeffs {
namespace {

constexpr std::size_t most_torch_steps = 99;

const char* title_of(Library library) {
  if (library == Library::torch) return "torch.optim.Muon";
  return library == Library::optax ? "optax.contrib.muon" : "Emerging-Optimizers";
}

bool has_margin(double stability_limit) {
  return stability_limit >= 1 + reference::bf16_format.unit_roundoff;
}

// No library has a factor on its norm, and p(s / k) is another polynomial.
Schedule with_factor_folded_in(const NewtonSchulzSpec& spec) {
  Schedule rows = spec.schedule;
  if (!rows.empty()) rows.front() = rescaled(rows.front(), norm_factor_of(spec.normalisation));
  return rows;
}

std::string literal_of(const NewtonSchulzSpec& spec) {
  const double factor = norm_factor_of(spec.normalisation);
  return (factor == 1 ? ""
                      : fmt::format("# The first row also divides the input by {}.\n", factor)) +
         python_literal(with_factor_folded_in(spec));
}

std::string eps_argument(const Normalisation& rule) {
  return rule.eps == Normalisation{}.eps ? "" : fmt::format(", eps={}", number_text(rule.eps));
}

std::string torch_code(const NewtonSchulzSpec& spec) {
  const auto [a, b, c] = with_factor_folded_in(spec).front();
  return fmt::format(R"(import torch

# Muon divides by the Frobenius norm, as this set needs.
# load_state_dict() brings back a checkpoint's own ns_coefficients and ns_steps.
optimizer = torch.optim.Muon(
    params, ns_coefficients=({}, {}, {}), ns_steps={}{}
)
)",
                     a, b, c + 0.0, spec.schedule.size(), eps_argument(spec.normalisation));
}

std::string optax_rounding_comment(const NewtonSchulzSpec& spec) {
  Schedule rounded = with_factor_folded_in(spec);
  for (auto& [a, b, c] : rounded) {
    for (double* value : {&a, &b, &c}) *value = reference::bf16_format.round(*value);
  }
  const double limit = reference::stability_limit(rounded);
  return "# optax iterates in the gradients' type, and rounds the coefficients to it.\n" +
         (has_margin(limit) ? ""
                            : fmt::format("# Rounded to bf16, these blow up from a singular value "
                                          "of {:.3g}: use fp32 gradients.\n",
                                          limit));
}

std::string optax_code(const NewtonSchulzSpec& spec) {
  const Norm norm = spec.normalisation.norm;
  return fmt::format(R"(import optax

{}{}optimizer = optax.contrib.muon(
    learning_rate, ns_coeffs=tuple(coefficients), ns_steps={}, preconditioning="{}"{}
)
)",
                     literal_of(spec), optax_rounding_comment(spec), spec.schedule.size(),
                     norm == Norm::schatten4 ? "schatten" : name_of(all_norms, norm),
                     eps_argument(spec.normalisation));
}

// Its Muon class takes only the names of its own sets, so this is that class with other rows.
std::string nvidia_code(const NewtonSchulzSpec& spec) {
  return fmt::format(
      R"(from emerging_optimizers.orthogonalized_optimizers import OrthogonalizedOptimizer
from emerging_optimizers.orthogonalized_optimizers.muon import get_muon_scale_factor
from emerging_optimizers.orthogonalized_optimizers.muon_utils import newton_schulz

{}

def orthogonalize(grad):
    # newton_schulz divides by the Frobenius norm, as this set needs.
    update = newton_schulz(
        grad, steps={}, coefficient_type="custom", custom_coefficient_sets=coefficients{}
    )
    return update * get_muon_scale_factor(grad.size(-2), grad.size(-1), mode="spectral")


# The other arguments are the defaults of Muon, which takes no custom coefficients.
optimizer = OrthogonalizedOptimizer(
    params,
    lr=3e-4,
    momentum=0.95,
    weight_decay=0.01,
    nesterov=False,
    weight_decay_method="decoupled",
    fp32_matmul_prec="medium",
    scaled_orthogonalize_fn=orthogonalize,
)
)",
      literal_of(spec), spec.schedule.size(), eps_argument(spec.normalisation));
}

std::string python_code(const NewtonSchulzSpec& spec) {
  return fmt::format(
      "# Start from X, which is {}.\n"
      "# For each row (a, b, c): A = X @ X.T, then X = a * X + (b * A + c * A @ A) @ X.\n{}",
      std::ranges::find(all_norms, spec.normalisation.norm, &Described<Norm>::value)->summary,
      literal_of(spec));
}

}  // namespace

double norm_factor_of(const Normalisation& rule) {
  return rule.norm == Norm::frobenius || rule.norm == Norm::schatten4 ? rule.factor : 1;
}

bool repeats_one_triple(const Schedule& schedule) {
  return std::ranges::adjacent_find(schedule, std::not_equal_to{}) == schedule.end();
}

std::string why_not_in(Library library, const NewtonSchulzSpec& spec) {
  if (spec.schedule.empty()) return "there are no steps to take";
  if (library == Library::python) return "";
  const Norm norm = spec.normalisation.norm;
  if (library == Library::torch && !repeats_one_triple(spec.schedule)) {
    return "torch.optim.Muon takes one triple for all steps, and these differ; 'coeffs fit "
           "--single' finds one";
  }
  if (norm == Norm::none || (norm != Norm::frobenius && library != Library::optax)) {
    return fmt::format(
        "{} cannot take the normalisation '{}'; it always {}, so give --normalize frobenius",
        title_of(library), name_of(all_norms, norm),
        library == Library::optax ? "normalises" : "divides by the Frobenius norm");
  }
  if (library != Library::torch) return "";
  if (!repeats_one_triple(with_factor_folded_in(spec))) {
    return fmt::format(
        "torch.optim.Muon cannot take a factor of {} on the norm; 'coeffs fit --single' finds a "
        "triple that needs none",
        spec.normalisation.factor);
  }
  return spec.schedule.size() > most_torch_steps
             ? fmt::format("torch.optim.Muon takes at most {} steps", most_torch_steps)
             : "";
}

std::vector<std::string> rounding_differences(Library library, const std::vector<Precision>& dtypes,
                                              Arithmetic arithmetic) {
  std::vector<std::string> notes;
  if (library == Library::python) return notes;
  if (library != Library::optax && std::ranges::count(dtypes, Precision::bf16) == 0) {
    notes.push_back(
        fmt::format("{} iterates in bf16, and these errors are for {}; give --dtype bf16",
                    title_of(library), name_of(precision_names, dtypes.front())));
  }
  // In fp32 the other differences are too small to matter.
  const auto is_fp32 = [](Precision dtype) { return storage_of(dtype) == Storage::fp32; };
  if (std::ranges::all_of(dtypes, is_fp32)) return notes;
  const Arithmetic own = library == Library::optax ? Arithmetic::unfused : Arithmetic::fused;
  if (arithmetic != own) {
    notes.push_back(fmt::format("{0} uses {1} arithmetic; give --arithmetic {1}", title_of(library),
                                name_of(arithmetic_names, own)));
  }
  if (library == Library::optax)
    notes.emplace_back("optax also rounds the coefficients to 16 bits, which adds to these errors");
  return notes;
}

Normalisation normalisation_for(const CoefficientSet& set, const Schedule& schedule) {
  constexpr double margin = 1.02;
  Normalisation rule{.norm = set.made_for};
  const double limit = reference::stability_limit(schedule);
  // A set that blows up far below 1 is wrong, and not just short of a margin.
  if (limit > 0.9 && !has_margin(limit)) rule.factor = std::round(100 * margin / limit) / 100;
  return rule;
}

std::string code_for(Library library, const NewtonSchulzSpec& spec) {
  if (const std::string reason = why_not_in(library, spec); !reason.empty())
    throw InputError("--emit {}: {}", name_of(library_names, library), reason);
  switch (library) {
    case Library::torch:
      return torch_code(spec);
    case Library::optax:
      return optax_code(spec);
    case Library::nvidia:
      return nvidia_code(spec);
    case Library::python:
      break;
  }
  return python_code(spec);
}

}  // namespace muonbench::coeffs
