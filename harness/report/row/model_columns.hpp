#pragma once

#include "harness/report/row/result.hpp"
#include "harness/report/row/row.hpp"

namespace muonbench {

/// The fields of a whole model's row that are lists. Each is null for any other case.
Json breakdown_of(const Result& result);
Json routing_of(const Result& result);

}  // namespace muonbench
