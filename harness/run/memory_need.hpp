#pragma once

#include "harness/report/row/result.hpp"

namespace muonbench {

/// An upper estimate of what running and judging these parts together takes. Nothing is allocated.
MemoryNeed memory_need(const std::vector<Case>& parts, const DeviceInfo& device, bool verify);

/// The same, for one optimizer class over all of a case's tensors.
MemoryNeed list_need(const Case& c, const DeviceInfo& device);

/// The same, for only judging a result.
MemoryNeed judging_need(const Case& c);

/// What a case may take. `held_bytes` of its host need are already allocated.
MemoryNeed free_memory(const Case& c, std::optional<Index> free_on_device, double held_bytes);

/// Why it would not fit, or nothing.
std::string why_too_big(const MemoryNeed& need, const MemoryNeed& free);

/// A case's parts in as few groups as fit. Only a model has more than one.
std::vector<std::vector<Case>> groups_that_fit(const Case& c, const DeviceInfo& device, bool verify,
                                               const MemoryNeed& free);

/// The host memory of the input, and of its decompositions if they are made.
double input_bytes(const InputSource& source, bool decomposed);

}  // namespace muonbench
