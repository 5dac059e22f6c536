#pragma once

#include <algorithm>

#include "kernels/cuda/runtime.hpp"

#ifdef MUONBENCH_CUDA_SIM
#include "kernels/cuda/sim/threads.hpp"
#endif

namespace muonbench::cuda {

inline constexpr int warp_size = 32;
inline constexpr int block_size = 256;
inline constexpr Index max_grid_y = 65535;  // and z

/// Every kernel starts here, which lets the simulated GPU run the same source.
template <class... Parameters, class... Arguments>
void launch_with_shared(const Queue& queue, void (*kernel)(Parameters...), dim3 grid, dim3 block,
                        int shared_bytes, Arguments... arguments) {
  const auto* entry = reinterpret_cast<const void*>(kernel);
  if (shared_bytes > 0) {  // more than 48 KiB must be asked for
    MUONBENCH_CUDA(
        cudaFuncSetAttribute(entry, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes));
  }
#ifdef MUONBENCH_CUDA_SIM
  sim::launch(queue.stream, entry, {grid, block, shared_bytes}, [=] { kernel(arguments...); });
#else
  kernel<<<grid, block, shared_bytes, queue.stream>>>(arguments...);
#endif
  check(cudaGetLastError(), "kernel launch");
}

template <class... Parameters, class... Arguments>
void launch(const Queue& queue, void (*kernel)(Parameters...), dim3 grid, dim3 block,
            Arguments... arguments) {
  launch_with_shared(queue, kernel, grid, block, 0, arguments...);
}

/// Blocks for a grid-stride loop over `blocks` blocks' worth of work: at most a few full waves.
inline unsigned grid_for(const Queue& queue, Index blocks) {
  return static_cast<unsigned>(std::clamp<Index>(blocks, 1, Index{queue.multiprocessors} * 32));
}

inline unsigned grid_for_batch(Index batch) {
  return static_cast<unsigned>(std::min(batch, max_grid_y));
}

__device__ inline Index thread_in_grid() { return Index{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ inline Index threads_in_grid() { return Index{gridDim.x} * blockDim.x; }

}  // namespace muonbench::cuda
