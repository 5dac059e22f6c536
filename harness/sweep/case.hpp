#pragma once

#include <memory>

#include "harness/inputs/input.hpp"
#include "harness/sweep/sweep.hpp"

namespace muonbench {

/// One point of a sweep. Axes that mean nothing to its kernel keep their defaults.
struct Case {
  std::string id;
  const Kernel* kernel = nullptr;
  std::shared_ptr<const Implementation> implementation;
  DeviceChoice device;
  std::shared_ptr<const InputSource> input;
  Precision dtype = Precision::fp32;
  std::shared_ptr<const CoefficientSet> coeffs;
  int steps = 0;
  std::optional<Variant> variant;    ///< as asked for; empty is `auto`
  std::optional<Products> products;  ///< likewise
  Norm norm = Norm::frobenius;
  std::shared_ptr<const Settings> settings;
  Partition partition{};
  bool is_fallback = false;  ///< it is the part of a Muon step that is not Muon's

  [[nodiscard]] const Shape& shape() const { return input->shape; }
  /// Of the arrays that a kernel is given. Where there is a Newton-Schulz, the dtype is its alone.
  [[nodiscard]] Storage element_type() const {
    return kernel->orthogonalises() ? Storage::fp32 : storage_of(dtype);
  }
  [[nodiscard]] Index state_bytes_each() const {
    return kernel->state_count() * bytes_of(settings->state_type);
  }
  [[nodiscard]] bool is_model_baseline() const { return input->model && kernel->name == "adamw"; }
  [[nodiscard]] Case as_fallback() const;
  [[nodiscard]] bool is_parallel() const { return partition.mode != Parallel::none; }
  /// An element-wise part is one row, and is split along it.
  [[nodiscard]] Partition own_partition() const {
    return {partition.mode, kernel->orthogonalises() ? partition.dim : 1, partition.ranks};
  }
  /// Why it cannot run on any machine, or nothing.
  [[nodiscard]] std::string obstacle() const;
  [[nodiscard]] Extend extend() const { return settings->extend.value_or(coeffs->extend); }
  [[nodiscard]] NewtonSchulzSpec newton_schulz() const;
  [[nodiscard]] Hyperparameters hyperparameters() const;

  /// The id, but for a suffix that tells it from an otherwise equal one.
  [[nodiscard]] std::string describe() const;
  /// Equal for cases that compute the same thing by different means, and so can be raced.
  [[nodiscard]] std::string race() const;
};

}  // namespace muonbench
