#pragma once

#include <string>

#include "kernels/device.hpp"

// Each says what is wrong with one matrix of a finished operation, or nothing.

namespace muonbench {

std::string check_reduction(Device& device, const Reduction& reduction, Index matrix);
std::string check_conversion(Device& device, const Conversion& conversion, Index matrix);

}  // namespace muonbench
