#pragma once

#include <memory>

#include "harness/inputs/input.hpp"
#include "harness/sweep/sweep.hpp"
#include "kernels/step/blocks.hpp"

namespace muonbench {

using SettingValue = std::variant<bool, Index, double, std::string>;
using SettingValues = std::map<std::string, SettingValue>;

/// One point of a sweep: a job, its input, and who computes it where.
struct Case {
  std::string id;
  Job job;
  std::shared_ptr<const Implementation> implementation;
  DeviceChoice device;
  std::shared_ptr<const InputSource> input;
  Precision dtype = Precision::fp32;
  std::shared_ptr<const Settings> settings;
  Partition partition{};
  RankLayout layout{};  ///< of an optimizer class

  [[nodiscard]] bool orthogonalises() const { return job.orthogonalises(); }
  [[nodiscard]] bool is_optimizer() const { return job.is_optimizer(); }
  [[nodiscard]] bool is_matrix_optimizer() const { return job.is_matrix_optimizer(); }
  [[nodiscard]] std::string_view kernel_name() const { return job.name(); }

  /// Of a case that orthogonalises.
  [[nodiscard]] const NewtonSchulzJob& recurrence() const { return job.newton_schulz; }
  [[nodiscard]] NewtonSchulzJob& recurrence() { return job.newton_schulz; }
  [[nodiscard]] const CoefficientSet& coeffs() const { return *recurrence().coeffs; }
  [[nodiscard]] int steps() const { return recurrence().steps; }
  [[nodiscard]] Norm norm() const { return recurrence().normalisation.norm; }
  /// With each `auto` settled for this shape. Of a split case, it is the first block's.
  [[nodiscard]] NewtonSchulzSpec newton_schulz() const;

  /// Newton-Schulz's coeffs, steps, dtype, variant and normalize as they were asked for, or none.
  [[nodiscard]] SettingValues recurrence_axes() const;

  /// Of an optimizer's case.
  [[nodiscard]] const OptimizerDescriptor& optimizer() const { return *job.optimizer; }
  /// With the scale of this shape or of its first block, and the schedule of this input's length.
  /// Newton-Schulz alone has the defaults.
  [[nodiscard]] Hyperparameters hyperparameters() const;
  /// Of a matrix optimizer's case.
  [[nodiscard]] Case as_fallback() const;

  /// The same work by another kernel. Its id stays as it is.
  [[nodiscard]] Case computed_by(std::shared_ptr<const Implementation> other) const;

  [[nodiscard]] const Shape& shape() const { return input->shape; }
  /// Of each matrix. One that is not split is its own only block.
  [[nodiscard]] std::vector<Block> blocks() const {
    return blocks_of(shape(), input->split, input->weights);
  }
  /// Of the arrays that a kernel is given. Where there is a Newton-Schulz, the dtype is its alone.
  [[nodiscard]] Storage element_type() const {
    return orthogonalises() ? job.parameter_type : storage_of(dtype);
  }
  [[nodiscard]] std::span<const StateArray> state() const {
    return is_optimizer() ? std::span(optimizer().state) : std::span<const StateArray>();
  }
  [[nodiscard]] Index state_elements(const StateArray& array) const;
  /// On average, for each parameter.
  [[nodiscard]] double state_bytes_each() const;
  /// The elements that a matrix optimizer steps, and not its fallback.
  [[nodiscard]] Index muon_elements() const;
  [[nodiscard]] bool is_model_baseline() const { return input->model && kernel_name() == "adamw"; }
  [[nodiscard]] bool is_parallel() const { return partition.mode != Parallel::none; }
  /// Whether only a class can run it, as one optimizer over a list of tensors.
  [[nodiscard]] bool needs_list() const { return !job.has_formula() || layout.ranks > 0; }
  /// An element-wise part is one row, and is split along it.
  [[nodiscard]] Partition own_partition() const {
    return {partition.mode, orthogonalises() ? partition.dim : 1, partition.ranks};
  }
  /// Why its implementation cannot run on its device, or nothing.
  [[nodiscard]] std::string why_misplaced() const;
  /// Why it cannot run on any machine, or nothing.
  [[nodiscard]] std::string skip_reason() const;

  /// The id, but for a suffix that tells it from an otherwise equal one.
  [[nodiscard]] std::string describe() const;
  /// Equal for cases that compute the same thing by different means, and so are timed side by side.
  [[nodiscard]] std::string comparison_key() const;
};

}  // namespace muonbench
