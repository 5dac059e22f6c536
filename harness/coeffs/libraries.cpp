#include "harness/coeffs/libraries.hpp"

#include <cmath>

#include "harness/coeffs/design.hpp"
#include "harness/coeffs/text.hpp"
#include "harness/support/format.hpp"
#include "kernels/support/errors.hpp"
#include "kernels/support/text.hpp"
#include "reference/rounding.hpp"
#include "reference/schedule_analysis.hpp"

namespace muonbench::coeffs {
namespace {

// optax adds this to the Frobenius norm. For the other norms it is a floor on a sum over GG^T.
constexpr double optax_eps = 1e-8;

// No library has a factor on its norm, and p(s / k) is another polynomial.
Schedule with_factor_folded_in(const NewtonSchulzSpec& spec) {
  Schedule rows = spec.schedule;
  rows.front() = rescaled(rows.front(), norm_factor_of(spec.normalisation));
  return rows;
}

Schedule rounded_to(const reference::Format& format, Schedule rows) {
  for (auto& [a, b, c] : rows) {
    for (double* value : {&a, &b, &c}) *value = format.round(*value);
  }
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

bool suits_torch_optim(const NewtonSchulzSpec& spec) {
  constexpr std::size_t most_steps = 99;
  return repeats_one_triple(spec.schedule) && spec.schedule.size() <= most_steps &&
         spec.precision == Precision::bf16 &&
         spec.normalisation == Normalisation{.eps = spec.normalisation.eps};
}

std::string torch_optim_code(const NewtonSchulzSpec& spec) {
  const auto [a, b, c] = spec.schedule.front();
  return fmt::format(R"(import torch

# Muon divides by the Frobenius norm, as this set needs.
optimizer = torch.optim.Muon(
    params, ns_coefficients=({}, {}, {}), ns_steps={}{}
)


def keep_coefficients(optimizer):
    """Loading a checkpoint would bring its own coefficients back."""
    for group in optimizer.param_groups:
        for name in ("ns_coefficients", "ns_steps", "eps"):
            group[name] = optimizer.defaults[name]


optimizer.register_load_state_dict_post_hook(keep_coefficients)
)",
                     a, b, c + 0.0, spec.schedule.size(), eps_argument(spec.normalisation));
}

// The lines that normalise x, a stack of wide matrices in fp32.
std::string torch_normalisation(const Normalisation& rule) {
  const char* divide = rule.eps_mode == EpsMode::add
                           ? "    x = x / (norm_factor * norm + eps)\n"
                           : "    x = x / (norm_factor * norm).clamp(min=eps)\n";
  switch (rule.norm) {
    case Norm::frobenius:
      return std::string("    norm = torch.linalg.matrix_norm(x, keepdim=True)\n") + divide;
    case Norm::schatten4:
      return std::string(
                 "    norm = torch.linalg.matrix_norm(x @ x.mT, keepdim=True, "
                 "dtype=torch.float64).sqrt().float()\n") +
             divide;
    case Norm::aol:
      return "    x = x * (x @ x.mT).abs().sum(-1, keepdim=True).clamp(min=eps).rsqrt()\n";
    case Norm::none:
      break;
  }
  return "";
}

const char* torch_dtype(Precision dtype) {
  switch (dtype) {
    case Precision::bf16:
      return "bfloat16()";
    case Precision::fp16:
      return "half()";
    case Precision::tf32:
      return "float()  # for tf32, call torch.set_float32_matmul_precision(\"high\")";
    case Precision::fp32:
      break;
  }
  return "float()";
}

// The arguments have the names that `muonbench check` knows, so it finds the set by itself.
std::string torch_class_code(const NewtonSchulzSpec& spec) {
  const Normalisation& rule = spec.normalisation;
  const bool has_factor = rule.norm == Norm::frobenius || rule.norm == Norm::schatten4;
  return fmt::format(
      R"py("""Muon with {steps} of Newton-Schulz in {dtype}. It takes the place of torch.optim.Muon.

To check it: muonbench check --impl THIS_FILE.py:Muon{check_flags}
"""

import torch

{literal}

def orthogonalize(matrices, coefficients, {factor_name}eps):
    is_tall = matrices.size(-2) > matrices.size(-1)
    x = matrices.reshape(matrices.shape[:-2].numel(), *matrices.shape[-2:]).float()
    x = x.mT if is_tall else x
{normalise}    x = x.{cast}
    for a, b, c in coefficients:
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return (x.mT if is_tall else x).reshape(matrices.shape)


class Muon(torch.optim.Optimizer):
    """It shares checkpoints with torch.optim.Muon, and each keeps its own coefficients.

    `coefficients` replaces ns_coefficients and ns_steps. A parameter of three dimensions is a stack
    of matrices, and one of more is a convolution.
    """

    # What torch.optim.Muon needs in a checkpoint's groups.
    stock = dict(ns_coefficients=(3.4445, -4.775, 2.0315), ns_steps=5, eps=1e-7)

    def __init__(
        self, params, lr=1e-3, weight_decay=0.1, momentum=0.95, nesterov=True, *,
        adjust_lr_fn=None, coefficients=coefficients, {factor_default}eps={eps},
    ):
        if adjust_lr_fn not in (None, "original", "match_rms_adamw"):
            raise ValueError(f"unknown adjust_lr_fn: {{adjust_lr_fn}}")
        defaults = dict(lr=lr, weight_decay=weight_decay, momentum=momentum, nesterov=nesterov)
        super().__init__(params, dict(defaults, adjust_lr_fn=adjust_lr_fn))
        # A checkpoint replaces the groups' settings, but not the defaults.
        self.defaults["newton_schulz"] = (coefficients, {factor_name}eps)

    def state_dict(self):
        saved = super().state_dict()
        return dict(saved, param_groups=[group | self.stock for group in saved["param_groups"]])

    def load_state_dict(self, saved):
        super().load_state_dict(saved)
        for group in self.param_groups:
            for name in self.stock:
                group.pop(name, None)

    def add_param_group(self, group):
        super().add_param_group(group)
        if any(p.ndim < 2 for p in group["params"]):
            raise ValueError("Muon is for matrices; give biases and norms to AdamW")

    @torch.no_grad()
    def step(self, closure=None):
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            lr, momentum = float(group["lr"]), group["momentum"]
            for p in (p for p in group["params"] if p.grad is not None):
                if "momentum_buffer" not in self.state[p]:
                    self.state[p]["momentum_buffer"] = torch.zeros_like(p)
                buffer = self.state[p]["momentum_buffer"].lerp_(p.grad, 1 - momentum)
                update = p.grad.lerp(buffer, momentum) if group["nesterov"] else buffer
                update = update if p.ndim == 3 else update.flatten(1)
                rows, cols = update.shape[-2:]
                if group["adjust_lr_fn"] == "match_rms_adamw":
                    scale = 0.2 * max(rows, cols) ** 0.5
                else:
                    scale = max(1, rows / cols) ** 0.5
                update = orthogonalize(update, *self.defaults["newton_schulz"])
                p.mul_(1 - lr * group["weight_decay"])
                p.add_(update.reshape_as(p), alpha=-lr * scale)
        return loss
)py",
      fmt::arg("steps", counted(spec.schedule.size(), "step")),
      fmt::arg("dtype", name_of(precision_names, spec.precision)),
      fmt::arg("check_flags",
               rule.norm == Norm::frobenius ? "" : " --normalize " + name_of(all_norms, rule.norm)),
      fmt::arg("literal", python_literal(spec.schedule)),
      fmt::arg("normalise", torch_normalisation(rule)),
      fmt::arg("cast", torch_dtype(spec.precision)),
      fmt::arg("factor_name", has_factor ? "norm_factor, " : ""),
      fmt::arg("factor_default", has_factor ? fmt::format("norm_factor={}, ", rule.factor) : ""),
      fmt::arg("eps", number_text(rule.eps)));
}

std::string optax_rounding_comment(const NewtonSchulzSpec& spec) {
  const double limit =
      reference::stability_limit(rounded_to(reference::bf16_format, with_factor_folded_in(spec)));
  return "# optax iterates in the gradients' type, and rounds the coefficients to it.\n" +
         (limit >= 1 + reference::bf16_format.unit_roundoff
              ? ""
              : fmt::format("# Rounded to bf16, these blow up from a singular value of {:.3g}: use "
                            "fp32 gradients.\n",
                            limit));
}

// optax's argument `eps` is AdamW's too, and only the Frobenius norm reads it. Multiplying Muon's
// gradients by this has the same effect as another eps, for every norm.
double optax_gain(const Normalisation& rule) {
  if (rule.norm == Norm::aol) return std::sqrt(optax_eps / rule.eps);
  return (rule.norm == Norm::schatten4 ? std::sqrt(optax_eps) : optax_eps) / rule.eps;
}

std::string optax_code(const NewtonSchulzSpec& spec) {
  const Normalisation& rule = spec.normalisation;
  std::string code =
      fmt::format(R"(import jax
import optax

{}

def muon_axes(params):
    """Muon gets matrices and stacks of them, and AdamW the rest."""
    axes = optax.contrib.MuonDimensionNumbers(reduction_axis=-2, output_axis=-1)
    return jax.tree.map(lambda p: axes if p.ndim in (2, 3) else None, params)


{}optimizer = optax.contrib.muon(
    learning_rate,
    ns_coeffs=tuple(coefficients),
    ns_steps={},
    preconditioning="{}",
    muon_weight_dimension_numbers=muon_axes,
)
)",
                  literal_of(spec), optax_rounding_comment(spec), spec.schedule.size(),
                  rule.norm == Norm::schatten4 ? "schatten" : name_of(all_norms, rule.norm));
  if (optax_gain(rule) == 1) return code;
  return code + fmt::format(R"(
# optax's guard against a norm of 0 would decide the result for small momentum. Scaling Muon's
# gradients makes that guard act as an eps of {}, and changes nothing else. It is not for fp16.
def muon_mask(params):
    return jax.tree.map(lambda p: p.ndim in (2, 3), params)


optimizer = optax.chain(optax.masked(optax.scale({:.6g}), muon_mask), optimizer)
)",
                            number_text(rule.eps), optax_gain(rule));
}

// Its Muon class takes only the names of its own sets, so this is that class with other rows.
std::string nvidia_code(const NewtonSchulzSpec& spec) {
  const char* precision = spec.precision == Precision::tf32 ? "high" : "highest";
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


# Muon takes no custom coefficients. Up to the precision, these arguments are its defaults.
optimizer = OrthogonalizedOptimizer(
    params,
    lr=3e-4,
    momentum=0.95,
    weight_decay=0.01,
    nesterov=False,
    weight_decay_method="decoupled",
    fp32_matmul_prec="{}",  # {}
    scaled_orthogonalize_fn=orthogonalize,
)
)",
      literal_of(spec), spec.schedule.size(), eps_argument(spec.normalisation),
      spec.precision == Precision::bf16 ? "medium" : precision,
      name_of(precision_names, spec.precision));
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

// aol's eps is a floor on a square. At 1e-7 it would decide the scale of ordinary momentum.
Normalisation Trainer::usual_normalisation(Norm norm) const {
  if (norm == Norm::aol) return {.norm = norm, .eps = 1e-14};
  if (norm == Norm::frobenius && library.value == Library::optax)
    return {.eps = optax_eps, .eps_mode = EpsMode::add};
  return {.norm = norm};
}

NewtonSchulzSpec Trainer::spec_on(Case choice, const Shape& shape) const {
  choice.input = std::make_shared<const InputSource>(InputSource{.shape = shape});
  NewtonSchulzSpec spec = choice.newton_schulz();
  if (library.value == Library::python) return spec;
  if (spec.variant == Variant::gram) spec.variant = Variant::symmetric;
  if (library.value == Library::optax && !spec.schedule.empty()) {
    spec.schedule =
        rounded_to(reference::format_of(storage_of(spec.precision)), with_factor_folded_in(spec));
    spec.schedule.front() = rescaled(spec.schedule.front(), 1 / norm_factor_of(spec.normalisation));
  }
  return spec;
}

std::string Trainer::why_not(const Case& choice) const {
  if (library.value == Library::python) return "";
  const NewtonSchulzJob& job = choice.recurrence();
  const Normalisation& rule = job.normalisation;
  const auto because = [&](std::string_view fact, std::string_view advice) {
    return fmt::format("{} {}, so {}", library.name, fact, advice);
  };
  if (job.variant == Variant::gram) return because("has no Gram form", "leave out --variant gram");
  if (job.transpose && rule.norm == Norm::aol)
    return because("transposes tall matrices alone", "leave out --transpose");
  // In fp32 the difference is too small to matter.
  if (arithmetic != library.arithmetic && storage_of(choice.dtype) != Storage::fp32)
    return because(fmt::format("has {} arithmetic", name_of(arithmetic_names, library.arithmetic)),
                   "leave out --arithmetic");
  if (library.value == Library::torch) return "";

  if (library.value == Library::nvidia) {
    if (rule.norm != Norm::frobenius)
      return because("always divides by the Frobenius norm", "give --normalize frobenius");
    if (choice.dtype == Precision::fp16) return because("has no fp16", "give --dtype bf16");
  } else if (rule.norm == Norm::none || rule.eps == 0) {
    return because("always normalises, with an eps", "leave out --normalize none and --eps 0");
  }
  const EpsMode own = usual_normalisation(rule.norm).eps_mode;
  if (rule.eps_mode == own || rule.norm == Norm::aol) return "";
  return because(own == EpsMode::add ? "adds eps to this norm" : "has eps as this norm's floor",
                 "leave out --eps-mode");
}

std::string Trainer::code_for(const Case& choice) const {
  const NewtonSchulzSpec spec = choice.newton_schulz();
  const std::string reason = spec.schedule.empty() ? "there are no steps to take" : why_not(choice);
  if (!reason.empty()) throw InputError("--emit {}: {}", library.name, reason);
  switch (library.value) {
    case Library::torch:
      return suits_torch_optim(spec) ? torch_optim_code(spec) : torch_class_code(spec);
    case Library::optax:
      return optax_code(spec);
    case Library::nvidia:
      return nvidia_code(spec);
    case Library::python:
      break;
  }
  return python_code(spec);
}

std::vector<std::string_view> Trainer::default_sets() const {
  if (!library.default_set.empty()) return {library.default_set};
  std::vector<std::string_view> sets;
  for (const LibraryFacts& one : libraries) {
    if (!one.default_set.empty() && !is_among(sets, one.default_set))
      sets.push_back(one.default_set);
  }
  return sets;
}

std::vector<std::string> libraries_defaulting_to(const Case& choice) {
  const Normalisation& rule = choice.recurrence().normalisation;
  if (choice.steps() != default_steps || rule.norm != Norm::frobenius || rule.factor != 1)
    return {};
  return names_in(filtered(std::vector(libraries.begin(), libraries.end()), [&](const auto& one) {
    return one.default_set == choice.coeffs().id();
  }));
}

}  // namespace muonbench::coeffs
