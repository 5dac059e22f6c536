#include "kernels/state/safetensors_writer.hpp"

#include <algorithm>

#include <nlohmann/json.hpp>

namespace muonbench {

void write_safetensors(std::ostream& out, std::vector<RawTensor> tensors,
                       const Metadata& metadata) {
  // The format allows no gaps, so the widest types go first and every tensor stays aligned.
  std::ranges::stable_sort(tensors, std::greater{}, [](const RawTensor& tensor) {
    return std::ssize(tensor.bytes) / std::max<Index>(1, count_elements(tensor.dims));
  });
  nlohmann::json header{{"__metadata__", metadata}};
  for (std::size_t used = 0; const RawTensor& tensor : tensors) {
    const std::array offsets{used, used + tensor.bytes.size()};
    header[tensor.name] = {
        {"dtype", tensor.type_name}, {"shape", tensor.dims}, {"data_offsets", offsets}};
    used = offsets.back();
  }
  std::string text;
  try {
    text = header.dump();
  } catch (const nlohmann::json::type_error&) {
    throw std::invalid_argument("a name or a note is not UTF-8, which safetensors needs");
  }
  text.append((8 - text.size() % 8) % 8, ' ');

  const std::uint64_t length = text.size();
  out.write(reinterpret_cast<const char*>(&length), sizeof length) << text;
  for (const RawTensor& tensor : tensors)
    out.write(reinterpret_cast<const char*>(tensor.bytes.data()), std::ssize(tensor.bytes));
}

}  // namespace muonbench
