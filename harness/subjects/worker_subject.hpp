#pragma once

#include <memory>

#include "harness/subjects/timed_check.hpp"
#include "harness/subjects/worker.hpp"
#include "kernels/device.hpp"

namespace muonbench {

/// The worker's kernel as a subject. All arguments must outlive it. `check` is the same for all the
/// subjects of a case, since one computes what is verified and later ones are timed.
std::unique_ptr<Subject> worker_subject(Worker& worker, Device& device, const Case& c,
                                        const Input& input, TimedCheck& check);

}  // namespace muonbench
