#pragma once

#include "harness/subjects/worker.hpp"
#include "harness/sweep/case.hpp"

namespace muonbench {

/// Throws InputError if a library does not load, or does not implement muonbench_kernel.h.
void check_library(const Implementation& implementation, const WorkerOptions& options);

/// A case as library_worker.cpp prepares it. Its "task" has the fields of `muonbench_case`.
nlohmann::json library_case(const Case& c);

}  // namespace muonbench
