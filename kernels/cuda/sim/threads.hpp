#pragma once

#include <functional>

#include <cuda_runtime_api.h>

// What nvcc gives a kernel, for g++. Each GPU thread is a fiber, and blocks run one at a time, so
// a static variable is a block's shared memory.

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): CUDA's own names
#undef __shared__
#define __shared__ static
#undef __launch_bounds__
#define __launch_bounds__(...)

extern uint3 threadIdx;
extern uint3 blockIdx;
extern dim3 blockDim;
extern dim3 gridDim;

void __syncthreads();
double __shfl_down_sync(unsigned mask, double value, int offset);
long long clock64();
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace muonbench::cuda::sim {

struct Launch {
  dim3 grid;
  dim3 block;
  int shared_bytes = 0;
};

/// Queues `thread`, which calls `kernel`, to run once for each thread of the grid.
void launch(cudaStream_t stream, const void* kernel, const Launch& sizes,
            std::function<void()> thread);

/// Runs a grid now. A missing barrier may show in only one order of the warps, so there are two.
void run_grid(const Launch& sizes, bool backwards, const std::function<void()>& thread);

}  // namespace muonbench::cuda::sim
