#include <omp.h>

#include "harness/subjects/requests.hpp"
#include "harness/sweep/impl_settings.hpp"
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
  std::vector<double> coefficients;
  for (const auto& row : spec.schedule) append(coefficients, std::array{row.a, row.b, row.c});
  const Hyperparameters h = c.hyperparameters();
  const Storage state_type = c.is_optimizer() ? c.optimizer_job().state_type : Storage::fp32;
  json state = json::array();
  for (const StateArray& array : c.state())
    state.push_back({{"storage", array.type(state_type)}, {"count", c.state_elements(array)}});

  const ImplBlocks blocks = impl_blocks(c);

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
                  {"decay", name_of(decay_names, h.decay)},
                  {"blocks", blocks},
                  {"block_count", blocks.size()},
                  {"block_groups", block_groups(c)},
                  {"weights", name_of(weights_names, h.weights)},
                  {"param_dtype", name_of(storage_names, c.element_type())},
                  {"nesterov_form", name_of(nesterov_form_names, h.nesterov_form)},
                  {"restarts", restarts_text(spec.restarts)},
                  {"scale_decay", h.scale_decay ? 1 : 0},
                  {"scale_rows", h.scale_rows ? 1 : 0},
                  {"renormalize", h.renormalize ? 1 : 0},
                  {"lanes", name_of(lanes_names, h.lanes)},
                  {"variance_eps_mode", name_of(eps_mode_names, h.eps_mode)},
                  {"variance_beta", h.beta2},
                  {"variance_eps", h.eps}};
  return {{"task", task},
          {"beyond_version_1", beyond_version_1(c)},
          {"storage", c.element_type()},
          {"state", state}};
}

}  // namespace muonbench
