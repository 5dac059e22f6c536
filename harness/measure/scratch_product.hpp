#pragma once

#include <string>

#include "kernels/device.hpp"

// Trying a product out on memory whose contents nobody needs. Its result is untransposed.

namespace muonbench {

/// Fills the operands with seeded noise. A case's own values could be zeros or NaN, on which a
/// wrong product passes the check and a GPU draws less power.
void randomise_operands(Device& device, const Product& product);

/// Runs the product, and says what is wrong with its result, or nothing.
std::string run_and_check(Device& device, const Product& product);

}  // namespace muonbench
