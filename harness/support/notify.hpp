#pragma once

#include <functional>
#include <string>

namespace muonbench {

/// Takes a line that the user should see. The harness itself prints none.
using Notify = std::function<void(const std::string&)>;

}  // namespace muonbench
