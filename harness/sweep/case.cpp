#include "harness/sweep/case.hpp"

#include <fmt/core.h>

namespace muonbench {

std::string Case::skip_reason() const {
  if (!input->unusable.empty()) return input->unusable;
  if (is_parallel() && !implementation->is_ours()) return "--parallel runs only our own kernels";
  if (input->micro_batches > 1 && element_type() != Storage::fp32)
    return "--accumulate needs fp32 gradients";
  if (!orthogonalises() || coeffs().schedule(steps(), recurrence().extend_rule())) return "";
  return fmt::format("{} has {} {} steps, not {}; --extend cycle or repeat_last would stretch it",
                     coeffs().name,
                     recurrence().extend_rule() == Extend::tail ? "at most" : "exactly",
                     coeffs().rows.size(), steps());
}

NewtonSchulzSpec Case::newton_schulz() const {
  const NewtonSchulzJob& asked = recurrence();
  const Shape block = blocks().front().shape;
  NewtonSchulzSpec spec{
      .shape = {shape().batch, block.rows, block.cols},
      .precision = dtype,
      .schedule = coeffs().schedule(asked.steps, asked.extend_rule()).value_or(Schedule{}),
      .normalisation = asked.normalisation,
      .transpose = asked.transpose.value_or(block.rows > block.cols),
      .restarts = asked.restarts};
  if (partition.mode == Parallel::distributed) spec.transpose = partition.dim == 0;
  // An external kernel is taken to be the usual recurrence unless the user says otherwise.
  spec.variant = asked.variant.value_or(implementation->is_ours()
                                            ? automatic_variant(spec.side(), spec.length(), dtype)
                                            : implementation->variant);
  return spec;
}

Hyperparameters Case::hyperparameters() const {
  if (!is_optimizer()) return {};
  const OptimizerJob& asked = optimizer_job();
  Hyperparameters h = asked.hyperparameters;
  h.schedule = {asked.warmup_steps,
                asked.total_steps.value_or(asked.cosine_to ? input->iterations : 0),
                asked.cosine_to.value_or(0)};
  if (const auto* matrix = std::get_if<MatrixJob>(&job)) {
    h.weights = input->weights;
    h.scale *= scale_factor(matrix->scale, as_out_in(blocks().front().shape, h.weights));
  }
  return h;
}

Case Case::computed_by(std::shared_ptr<const Implementation> other) const {
  Case c = *this;
  c.implementation = std::move(other);
  if (!orthogonalises()) return c;
  if (c.implementation->kind == Implementation::Kind::peer)
    c.recurrence().variant.reset();  // it has only one
  if (!c.implementation->is_ours()) c.recurrence().products.reset();
  return c;
}

Case Case::as_fallback() const {
  ElementwiseJob fallback{optimizer_job()};
  static_cast<OptimizerChoice&>(fallback) = std::get<MatrixJob>(job).fallback;
  Case other = *this;
  other.job = fallback;
  other.dtype = row_named(precision_names, "dtype", name_of(storage_names, element_type())).value;
  return other;
}

Index Case::state_elements(const StateArray& array) const {
  return array.extent == Extent::lane ? shape().batch * lane_count(blocks(), hyperparameters())
                                      : shape().elements();
}

double Case::state_bytes_each() const {
  double bytes = 0;
  for (const StateArray& array : state()) {
    bytes += static_cast<double>(state_elements(array)) *
             static_cast<double>(bytes_of(array.type(optimizer_job().state_type)));
  }
  return bytes / static_cast<double>(std::max<Index>(1, shape().elements()));
}

}  // namespace muonbench
