#include "harness/sweep/case.hpp"

#include <fmt/core.h>

#include "harness/support/format.hpp"
#include "harness/sweep/options.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

std::string shape_part(const Case& c) {
  if (c.input->model) return percent_encoded(c.input->model->name);
  const auto [batch, rows, cols] = c.shape();
  if (batch > 1) return dims_text({batch, rows, cols});
  return rows == 1 && !c.orthogonalises() ? dims_text({cols}) : dims_text({rows, cols});
}

std::string input_part(const InputSource& input) {
  if (!input.file) return input.name();
  const auto tensor = input.tensor();
  return percent_encoded(input.name()) + (tensor ? ":" + percent_encoded(*tensor) : "");
}

std::string id_of(const Case& c, bool include_implementation) {
  std::vector<std::string> parts{std::string(c.kernel_name()), c.device.kind, shape_part(c),
                                 name_of(precision_names, c.dtype)};
  std::map<std::string, std::string> keys;
  for (const auto& [key, value] : changed_settings(c)) keys[key] = text_of(value);
  if (c.orthogonalises()) {
    const NewtonSchulzJob& job = c.recurrence();
    parts.insert(parts.end(), {job.coeffs->id(), std::to_string(job.steps),
                               include_implementation ? name_of(variant_names, job.variant) : "",
                               name_of(all_norms, c.norm())});
    if (include_implementation && job.products)
      keys["products"] = name_of(products_names, job.products);
  }
  parts.push_back(input_part(*c.input));
  if (c.input->model && !c.input->model->digest.empty()) keys["tensors"] = c.input->model->digest;
  if (include_implementation && c.is_parallel()) {
    keys["parallel"] = name_of(parallel_names, c.partition.mode);
    keys["ranks"] = std::to_string(c.partition.ranks);
    if (c.partition.dim != 0) keys["partition_dim"] = std::to_string(c.partition.dim);
  }
  if (c.layout.ranks > 0) {
    keys["ranks"] = std::to_string(c.layout.ranks);
    keys["placement"] = c.layout.placement_name();
  }
  if (include_implementation && !c.implementation->is_ours())
    keys["impl"] = percent_encoded(c.implementation->name);
  for (const auto& [key, value] : keys) parts.push_back(fmt::format("{}={}", key, value));
  return join(parts, "/");
}

}  // namespace

Job job_named(std::string_view kernel) {
  if (folded(kernel) == newton_schulz_name || folded(kernel) == "ns") return {};
  if (const OptimizerDescriptor* optimizer = find_row(optimizers(), kernel)) return {{optimizer}};
  std::vector<std::string> names = names_in(optimizers());
  names.emplace(names.begin(), newton_schulz_name);
  reject_name("kernel", kernel, names);
}

Job unknown_job() {
  static const OptimizerDescriptor unknown{.name = unknown_name};
  return {{&unknown}};
}

std::string Case::describe() const { return id_of(*this, true); }
std::string Case::comparison_key() const { return id_of(*this, false) + "@" + device.name(); }

std::string Case::why_misplaced() const {
  using Kind = Implementation::Kind;
  const Kind kind = implementation->kind;
  if (!device.is_python() || kind == Kind::python) return "";
  if (kind == Kind::peer && device.library() == "torch") return "";
  return fmt::format(
      "{} cannot run on {}, which needs {}",
      kind == Kind::builtin ? "our own kernels" : implementation->name, device.name(),
      device.library() == "torch" ? "--impl pytorch, or an --impl in PyTorch" : "an --impl in JAX");
}

std::string Case::skip_reason() const {
  if (!input->unusable.empty()) return input->unusable;
  if (std::string reason = why_misplaced(); !reason.empty()) return reason;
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
  if (spec.variant == Variant::gram && !asked.gram_on_squares && block.rows == block.cols)
    spec.variant = Variant::symmetric;
  return spec;
}

SettingValues Case::recurrence_axes() const {
  if (!orthogonalises()) return {};
  return {{"coeffs", coeffs().name},
          {"steps", Index{steps()}},
          {"dtype", name_of(precision_names, dtype)},
          {"variant", name_of(variant_names, recurrence().variant)},
          {"normalize", name_of(all_norms, norm())}};
}

Hyperparameters Case::hyperparameters() const {
  Hyperparameters h = job.hyperparameters;
  h.schedule = {job.warmup_steps, job.total_steps.value_or(job.cosine_to ? input->iterations : 0),
                job.cosine_to.value_or(0)};
  if (is_matrix_optimizer()) {
    h.weights = input->weights;
    h.scale *= scale_factor(job.scale, as_out_in(blocks().front().shape, h.weights));
  }
  return h;
}

Case Case::computed_by(std::shared_ptr<const Implementation> other) const {
  Case c = *this;
  c.implementation = std::move(other);
  if (c.implementation->kind == Implementation::Kind::peer)
    c.recurrence().variant.reset();  // it has only one
  if (!c.implementation->is_ours()) c.recurrence().products.reset();
  return c;
}

Case Case::as_fallback() const {
  Case other = *this;
  static_cast<OptimizerChoice&>(other.job) = job.fallback;
  other.dtype = row_named(precision_names, "dtype", name_of(storage_names, element_type())).value;
  return other;
}

Index Case::muon_elements() const {
  if (!is_matrix_optimizer()) return 0;
  return input->model ? input->model->muon_elements() : shape().elements();
}

Index Case::state_elements(const StateArray& array) const {
  return array.extent == Extent::lane ? shape().batch * lane_count(blocks(), hyperparameters())
                                      : shape().elements();
}

double Case::state_bytes_each() const {
  double bytes = 0;
  for (const StateArray& array : state()) {
    bytes += static_cast<double>(state_elements(array)) *
             static_cast<double>(bytes_of(array.type(job.state_type)));
  }
  return bytes / static_cast<double>(std::max<Index>(1, shape().elements()));
}

}  // namespace muonbench
