#pragma once

#include "harness/report/row/result.hpp"
#include "harness/run/trial.hpp"

// Judging results that another program computed and saved.

namespace muonbench {

/// The tensor of `outputs` that holds a case's result: the one of its input's name, or the only one
/// where each file has only one. Null if there is none. Refuses one of the wrong shape or type.
const TensorEntry* paired_result(const Case& c, const TensorFile& outputs);

Result judge_saved(const Case& c, const TensorFile& outputs, LoadedInput& loaded);

}  // namespace muonbench
