#pragma once

namespace muonbench {

/// The `base` of an --impl whose file is on another machine, and so need not exist.
inline constexpr const char* elsewhere = "/dev/null";

}  // namespace muonbench
