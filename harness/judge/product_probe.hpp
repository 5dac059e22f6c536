#pragma once

#include <functional>
#include <string>
#include <vector>

#include "muonbench/spec/shape.hpp"
#include "reference/product_arithmetic.hpp"

// Finds out what a device's matrix product really does, from products whose exact results are
// known.

namespace muonbench {

/// Gives left * right^T in the dtype that is probed. Each operand is one matrix of that shape.
using Multiply = std::function<std::vector<float>(
    const Shape& shape, const std::vector<float>& left, const std::vector<float>& right)>;

/// Throws std::runtime_error if the product is plainly wrong.
reference::ProductArithmetic probe_products(Precision dtype, const Multiply& multiply);

/// All that was found: "operands keep 10 bits, truncated; sums keep 23 bits, to nearest".
std::string arithmetic_text(Precision dtype, const reference::ProductArithmetic& found);

/// What is coarser than verdicts allow for, to follow "this device": "truncates fp32 operands to
/// 10 bits". Empty if nothing is.
std::string coarseness_text(Precision dtype, const reference::ProductArithmetic& found);

}  // namespace muonbench
