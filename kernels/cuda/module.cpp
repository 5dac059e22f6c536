#include "kernels/modules/module.hpp"

#include "kernels/cuda/cuda_device.hpp"

muonbench::Device* muonbench_module_open(int ordinal, void* stream, char* error,
                                         std::size_t error_size) {
  return muonbench::made_or_null([&] { return muonbench::cuda::make_device(ordinal, stream); },
                                 error, error_size);
}
