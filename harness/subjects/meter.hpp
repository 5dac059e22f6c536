#pragma once

#include "harness/subjects/worker.hpp"
#include "harness/sweep/case.hpp"
#include "kernels/device.hpp"

// A meter takes single steps of an optimizer in Python, and gives what each cost. A worker has one
// at a time, and closes it at any event but `measure` and `look`.
//
//   meter      opens one on a "case" that has been started, or else on a training scenario that
//              has its tensors, whose optimizer it will "build". "what" it gives are "seconds",
//              "counts" or the "kernels" of an accelerator. Without "what" it opens none
//   measure    takes one step: on a case's "source", or as the training event "steps" would.
//              "cold" and "core" are as for `step`, and with a "name" it is only profiled
//   look       gives the ids of the scenario's tensors that have "moved", and those "not_finite"

namespace muonbench {

/// Enough to see work that is done only at every tenth step, or every twentieth in a small case.
int steps_to_count(const Case& c);

/// The answer of each rank, or the only one.
std::vector<nlohmann::json> of_each_rank(const Worker::Answer& answer);

/// `measure` gives the answer to each step under a meter of that kind.
Counts counts_from(const std::function<std::vector<Worker::Answer>(const char* what)>& measure,
                   const DeviceInfo& device);

}  // namespace muonbench
