#include "harness/subjects/library.hpp"

#include <omp.h>

#include "kernels/support/errors.hpp"

namespace muonbench {

using nlohmann::json;

void check_library(const Implementation& implementation, const WorkerOptions& options) {
  if (implementation.kind != Implementation::Kind::library) return;
  try {
    Worker(implementation, options).start();
  } catch (const InputError&) {
    throw;
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): it is each case's error
  }
}

json library_case(const Case& c) {
  const NewtonSchulzSpec spec = c.orthogonalises() ? c.newton_schulz() : NewtonSchulzSpec{};
  json coefficients = json::array();
  for (const Coefficients& step : spec.schedule) {
    for (const double value : {step.a, step.b, step.c}) coefficients.push_back(value);
  }
  const Hyperparameters h = c.is_optimizer() ? c.hyperparameters() : Hyperparameters{};
  const Storage state_type = c.is_optimizer() ? c.optimizer_job().state_type : Storage::fp32;
  json state = json::array();
  for (const StateArray& array : c.state())
    state.push_back(
        {{"storage", array.type(state_type)}, {"count", array.shape(c.shape()).elements()}});

  const json task{{"kernel", c.kernel_name()},
                  {"device", c.device.kind},
                  {"ordinal", c.device.ordinal},
                  {"threads", omp_get_max_threads()},
                  {"dtype", name_of(precision_names, c.dtype)},
                  {"batch", c.shape().batch},
                  {"rows", c.shape().rows},
                  {"cols", c.shape().cols},
                  {"steps", spec.schedule.size()},
                  {"transpose", spec.transpose ? 1 : 0},
                  {"coefficients", coefficients},
                  {"variant", name_of(variant_names, spec.variant)},
                  {"normalize", name_of(all_norms, spec.normalisation.norm)},
                  {"eps_mode", name_of(eps_mode_names, spec.normalisation.eps_mode)},
                  {"eps", spec.normalisation.eps},
                  {"norm_factor", spec.normalisation.factor},
                  {"state_dtype", name_of(storage_names, state_type)},
                  {"lr", h.lr},
                  {"beta1", h.beta1},
                  {"beta2", h.beta2},
                  {"adam_eps", h.eps},
                  {"weight_decay", h.weight_decay},
                  {"momentum", h.momentum},
                  {"scale", h.scale},
                  {"nesterov", h.nesterov ? 1 : 0},
                  {"momentum_form", name_of(momentum_form_names, h.momentum_form)},
                  {"decay", name_of(decay_names, h.decay)}};
  return {{"task", task}, {"storage", c.element_type()}, {"state", state}};
}

}  // namespace muonbench
