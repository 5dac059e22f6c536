#include "kernels/step/chunk_table.hpp"

#include <algorithm>

namespace muonbench {

ChunkTable::ChunkTable(Device& device, std::span<const UpdateTensors> tensors) {
  std::vector<UpdateTensors> list;
  for (const UpdateTensors& tensor : tensors) {
    for (Index first = 0; first < tensor.count; first += TensorChunks::longest)
      list.push_back(tensor.slice(first, std::min(TensorChunks::longest, tensor.count - first)));
  }
  if (list.empty()) return;
  list_ = Buffer(device, std::ssize(list) * Index{sizeof(UpdateTensors)});
  device.upload(list_.data(), list.data(), list_.bytes());
  chunks_ = {list_.data<UpdateTensors>(), std::ssize(list), list.front().type,
             list.front().state_type};
}

}  // namespace muonbench
