#pragma once

#include "harness/judge/verdict.hpp"
#include "harness/sweep/case.hpp"

// Tells a device's own rounding from a bug, where its products are coarser than their dtype.

namespace muonbench {

/// What the case's products really do, if that is known and is coarser than verdicts allow for.
const reference::ProductArithmetic* coarse_products(const Case& c);

/// Has a failure name that arithmetic, say whether it explains the error, and give the flag with
/// which the result passes. `judge_as` judges the same result as another case's.
void explain_by_device(const Case& c, Verdict& verdict,
                       const std::function<Verdict(const Case&)>& judge_as);

}  // namespace muonbench
