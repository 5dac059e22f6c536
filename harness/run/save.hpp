#pragma once

#include "harness/report/row/result.hpp"

namespace muonbench {

/// Writes a case's input and result into `folder` as fp32 .npy files, named after its id.
SavedFiles save_case(const std::filesystem::path& folder, const Case& c, const Input& input,
                     const Outputs& outputs);

}  // namespace muonbench
