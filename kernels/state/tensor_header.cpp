#include "kernels/state/tensor_header.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "kernels/support/errors.hpp"

namespace muonbench {

Index count_elements(const std::vector<Index>& dims) {
  constexpr Index most = Index{1} << 48;  // leaves room for every byte count to fit in 64 bits
  Index count = 1;
  for (const Index dim : dims) {
    if (dim < 0) throw InputError("a size is negative");
    if (dim > most / count) throw InputError("the shape has more than 2^48 elements");
    count *= std::max<Index>(dim, 1);
  }
  return std::ranges::count(dims, 0) > 0 ? 0 : count;
}

std::string dims_text(const std::vector<Index>& dims) {
  return dims.empty() ? "a scalar" : fmt::format("{}", fmt::join(dims, "x"));
}

Index integer_bytes(const std::string& type_name) {
  for (const int bits : {8, 16, 32, 64}) {
    if (type_name == "I" + std::to_string(bits) || type_name == "U" + std::to_string(bits))
      return bits / 8;
  }
  return type_name == "BOOL" ? 1 : 0;
}

std::string read_bytes(std::istream& file, Index count) {
  std::string bytes(count, '\0');
  if (!file.read(bytes.data(), count)) throw InputError("the file is truncated inside its header");
  return bytes;
}

std::uint64_t read_little_endian(std::istream& file, int bytes) {
  std::uint64_t value = 0;
  for (unsigned shift = 0; const char byte : read_bytes(file, bytes)) {
    value |= std::uint64_t{static_cast<unsigned char>(byte)} << shift;
    shift += 8;
  }
  return value;
}

}  // namespace muonbench
