#include "harness/sweep/case.hpp"

#include <cctype>

#include <fmt/core.h>

#include "harness/support/text.hpp"

namespace muonbench {
namespace {

using Extras = std::map<std::string, std::string>;

std::string percent_encoded(std::string_view text) {
  std::string result;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool plain =
        std::isalnum(byte) != 0 || std::string_view("-._~").find(c) != std::string_view::npos;
    result += plain ? std::string(1, c) : fmt::format("%{:02X}", byte);
  }
  return result;
}

std::string shape_part(const Case& c) {
  if (c.input->model) return percent_encoded(c.input->model->name);
  const auto [batch, rows, cols] = c.shape();
  if (batch > 1) return dims_text({batch, rows, cols});
  return rows == 1 && !c.kernel->orthogonalises() ? dims_text({cols}) : dims_text({rows, cols});
}

std::string input_part(const InputSource& input) {
  if (!input.file) return input.name();
  const auto tensor = input.tensor();
  return percent_encoded(input.name()) + (tensor ? ":" + percent_encoded(*tensor) : "");
}

void add_if_changed(Extras& extras, const std::string& key, double value, double usual) {
  if (value != usual) extras[key] = number_text(value);
}

void add_newton_schulz_extras(const Case& c, Extras& extras) {
  const Normalisation& rule = c.settings->normalisation;
  const Normalisation usual;
  if (c.norm != Norm::none) add_if_changed(extras, "eps", rule.eps, usual.eps);
  if (c.norm == Norm::frobenius || c.norm == Norm::schatten4) {
    add_if_changed(extras, "norm_factor", rule.factor, usual.factor);
    if (rule.eps_mode != usual.eps_mode)
      extras["eps_mode"] = name_of(eps_mode_names, rule.eps_mode);
  }
  if (c.extend() != c.coeffs->extend) extras["extend"] = name_of(extend_names, c.extend());
  if (c.settings->transpose != Transpose::automatic)
    extras["transpose"] = name_of(transpose_names, c.settings->transpose);
}

void add_rule_extras(const Case& c, Extras& extras) {
  const Hyperparameters h = c.hyperparameters();
  const Hyperparameters& usual = c.kernel->defaults;
  const std::string whose = c.is_fallback ? "fallback_" : "";
  add_if_changed(extras, whose + "lr", h.lr, usual.lr);
  add_if_changed(extras, "beta1", h.beta1, usual.beta1);
  add_if_changed(extras, "beta2", h.beta2, usual.beta2);
  add_if_changed(extras, "adam_eps", h.eps, usual.eps);
  add_if_changed(extras, whose + "weight_decay", h.weight_decay, usual.weight_decay);
  add_if_changed(extras, whose + "momentum", h.momentum, usual.momentum);
  if (h.nesterov != usual.nesterov) extras["nesterov"] = name_of(truth_names, h.nesterov);
  if (h.momentum_form != usual.momentum_form)
    extras["momentum_form"] = name_of(momentum_form_names, h.momentum_form);
  if (h.decay != usual.decay) extras["decay"] = name_of(decay_names, h.decay);
}

void add_routing_extras(const Case& c, Extras& extras) {
  const Settings& settings = *c.settings;
  const Settings usual;
  add_rule_extras(c.as_fallback(), extras);
  if (&settings.fallback_kernel() != &usual.fallback_kernel())
    extras["fallback"] = settings.fallback_kernel().name;
  if (!settings.muon_patterns.empty())
    extras["muon_params"] = short_hash(join(settings.muon_patterns, ","));
  if (!settings.fallback_patterns.empty())
    extras["fallback_params"] = short_hash(join(settings.fallback_patterns, ","));
  if (settings.min_side != usual.min_side) extras["min_side"] = std::to_string(settings.min_side);
  if (settings.layout != usual.layout) extras["layout"] = name_of(layout_names, settings.layout);
}

void add_optimizer_extras(const Case& c, Extras& extras) {
  add_rule_extras(c, extras);
  if (c.input->model && c.kernel->is_muon()) add_routing_extras(c, extras);
  add_if_changed(extras, "accumulate", c.input->micro_batches, 1);
  add_if_changed(extras, "clip_norm", c.settings->gradients.clip_norm, 0);
  add_if_changed(extras, "warmup_steps", c.settings->warmup_steps, 0);
  if (c.settings->cosine_to) extras["cosine_to"] = number_text(*c.settings->cosine_to);
  if (c.settings->total_steps) extras["total_steps"] = std::to_string(*c.settings->total_steps);
  if (c.kernel->is_muon() && c.settings->scale != Settings{}.scale)
    extras["scale"] = name_of(scale_names, c.settings->scale);
  if (c.input->grads == nullptr)
    add_if_changed(
        extras, "iterations", c.input->iterations,
        c.input->model ? Settings::default_model_iterations : Settings::default_iterations);
  if (c.settings->state_type != Storage::fp32)
    extras["state_dtype"] = name_of(storage_names, c.settings->state_type);
}

std::string id_of(const Case& c, bool with_means) {
  std::vector<std::string> parts{std::string(c.kernel->name), c.device.kind, shape_part(c),
                                 name_of(precision_names, c.dtype)};
  Extras extras;
  if (c.kernel->orthogonalises()) {
    parts.insert(parts.end(), {c.coeffs->id(), std::to_string(c.steps),
                               with_means ? name_of(variant_names, c.variant) : "",
                               name_of(norm_names, c.norm)});
    add_newton_schulz_extras(c, extras);
  }
  parts.push_back(input_part(*c.input));
  if (c.kernel->is_optimizer()) add_optimizer_extras(c, extras);
  if (c.input->model && !c.input->model->digest.empty()) extras["tensors"] = c.input->model->digest;
  if (const auto& budget = c.settings->memory_budget)
    extras["memory_budget"] = number_text(*budget);
  add_if_changed(extras, "input_scale", c.input->scale, 1);
  if (c.input->seed != 0) extras["seed"] = std::to_string(c.input->seed);
  if (c.settings->timing.cache != Cache::cold)
    extras["cache"] = name_of(cache_names, c.settings->timing.cache);
  if (with_means && c.is_parallel()) {
    extras["parallel"] = name_of(parallel_names, c.partition.mode);
    extras["ranks"] = std::to_string(c.partition.ranks);
    add_if_changed(extras, "partition_dim", c.partition.dim, 0);
  }
  if (with_means && c.products && c.kernel->orthogonalises())
    extras["products"] = name_of(products_names, c.products);
  if (with_means && !c.implementation->is_ours())
    extras["impl"] = percent_encoded(c.implementation->name);
  for (const auto& [key, value] : extras) parts.push_back(fmt::format("{}={}", key, value));
  return join(parts, "/");
}

}  // namespace

std::string Case::obstacle() const {
  if (!input->unusable.empty()) return input->unusable;
  if (is_parallel() && !implementation->is_ours()) return "--parallel runs only our own kernels";
  if (input->micro_batches > 1 && element_type() != Storage::fp32)
    return "--accumulate needs fp32 gradients";
  if (!kernel->orthogonalises() || coeffs->schedule(steps, extend())) return "";
  return fmt::format("{} has {} {} steps, not {}; --extend cycle or repeat_last would stretch it",
                     coeffs->name, extend() == Extend::tail ? "at most" : "exactly",
                     coeffs->rows.size(), steps);
}

NewtonSchulzSpec Case::newton_schulz() const {
  NewtonSchulzSpec spec{.shape = shape(),
                        .precision = dtype,
                        .schedule = coeffs->schedule(steps, extend()).value_or(Schedule{}),
                        .normalisation = settings->normalisation};
  spec.normalisation.norm = norm;
  spec.transpose = settings->transpose == Transpose::automatic
                       ? shape().rows > shape().cols
                       : settings->transpose == Transpose::yes;
  if (partition.mode == Parallel::distributed) spec.transpose = partition.dim == 0;
  spec.variant = variant.value_or(implementation->is_ours()
                                      ? automatic_variant(spec.side(), spec.length(), dtype)
                                      : implementation->variant);
  return spec;
}

Hyperparameters Case::hyperparameters() const {
  Hyperparameters h = kernel->defaults;
  h.lr = (is_fallback ? settings->fallback_lr : settings->lr).value_or(h.lr);
  h.weight_decay = settings->weight_decay.value_or(h.weight_decay);
  if (is_fallback) h.weight_decay = settings->fallback_weight_decay.value_or(h.weight_decay);
  h.schedule = settings->schedule(input->iterations);
  if (kernel->has_eps) h.eps = settings->adam_eps.value_or(h.eps);
  if (kernel->has_momentum && is_fallback)
    h.momentum = settings->fallback_momentum.value_or(h.momentum);
  if (kernel->has_momentum && !is_fallback) {
    h.momentum = settings->momentum.value_or(h.momentum);
    h.nesterov = settings->nesterov.value_or(h.nesterov);
    h.momentum_form = settings->momentum_form.value_or(h.momentum_form);
    h.decay = settings->decay.value_or(h.decay);
  }
  if (const std::vector<double>& betas = settings->betas; kernel->has_betas && !betas.empty()) {
    h.beta1 = betas.front();
    if (betas.size() == 2 || kernel->one_beta_is_both) h.beta2 = betas.back();
  }
  if (kernel->is_muon()) h.scale = scale_factor(settings->scale, shape());
  return h;
}

Case Case::as_fallback() const {
  Case other = *this;
  other.kernel = &settings->fallback_kernel();
  other.dtype = Precision::fp32;
  other.is_fallback = true;
  return other;
}

std::string Case::describe() const { return id_of(*this, true); }
std::string Case::race() const { return id_of(*this, false) + "@" + device.name(); }

}  // namespace muonbench
