#pragma once

#include <ostream>
#include <span>

#include "kernels/state/tensor_header.hpp"

namespace muonbench {

struct RawTensor {
  std::string name;
  std::string type_name;  ///< such as F32
  std::vector<Index> dims;
  std::span<const std::byte> bytes;
};

/// Throws std::invalid_argument, before it writes anything, for a name or a value that is not
/// UTF-8.
void write_safetensors(std::ostream& out, std::vector<RawTensor> tensors, const Metadata& metadata);

}  // namespace muonbench
