#define BOOST_TEST_MODULE sim
#include <array>

#include <boost/test/unit_test.hpp>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/sim/machine.hpp"

// The simulation is only worth something if it objects to what a GPU would get wrong.

namespace muonbench::cuda {
namespace {

// Thread i reads what a thread of the other warp wrote.
bool exchange_works(bool with_barrier, bool backwards, int tag) {
  std::array<int, 64> shared{};
  int seen_by_last = 0;
  sim::run_grid({1, 64}, backwards, [&] {
    shared.at(threadIdx.x) = tag;
    if (with_barrier) __syncthreads();
    if (threadIdx.x == 63) seen_by_last = shared[0];
  });
  return seen_by_last == tag;
}

struct Gpu {
  Gpu() { MUONBENCH_CUDA(cudaStreamCreateWithFlags(&queue.stream, 0)); }
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;
  ~Gpu() { cudaStreamDestroy(queue.stream); }

  Queue queue;
  Memory memory = allocate_memory(256);
};

void write_at(float* data, int index) { data[index] = 1; }

BOOST_AUTO_TEST_CASE(a_missing_barrier_shows_in_one_order_of_the_warps) {
  BOOST_TEST(exchange_works(true, false, 1));
  BOOST_TEST(exchange_works(true, true, 2));
  BOOST_TEST(exchange_works(false, false, 3));
  BOOST_TEST(!exchange_works(false, true, 4));
}

BOOST_AUTO_TEST_CASE(a_barrier_or_shuffle_that_some_threads_skip_is_refused) {
  const auto half_wait = [] {
    if (threadIdx.x < 32) __syncthreads();
  };
  const auto half_shuffle = [] {
    if (threadIdx.x < 16) __shfl_down_sync(~0U, 1.0, 1);
  };
  BOOST_CHECK_THROW(sim::run_grid({1, 64}, false, half_wait), sim::Misuse);
  BOOST_CHECK_THROW(sim::run_grid({1, 32}, false, half_shuffle), sim::Misuse);
}

BOOST_FIXTURE_TEST_CASE(fresh_memory_is_poisoned_and_work_waits_for_the_stream, Gpu) {
  float value = 0;
  MUONBENCH_CUDA(cudaMemcpyAsync(&value, memory.get(), 4, cudaMemcpyDeviceToHost, queue.stream));
  BOOST_TEST(value == 0);
  MUONBENCH_CUDA(cudaStreamSynchronize(queue.stream));
  BOOST_TEST(std::isnan(value));
}

BOOST_FIXTURE_TEST_CASE(a_write_past_an_allocation_is_refused, Gpu) {
  launch(queue, write_at, 1, 1, static_cast<float*>(memory.get()), 63);
  BOOST_TEST(cudaStreamSynchronize(queue.stream) == cudaSuccess);
  launch(queue, write_at, 1, 1, static_cast<float*>(memory.get()), 64);
  BOOST_TEST(cudaStreamSynchronize(queue.stream) != cudaSuccess);
  BOOST_TEST(cudaMemsetAsync(memory.get(), 0, 257, queue.stream) != cudaSuccess);
  cudaGetLastError();
}

BOOST_FIXTURE_TEST_CASE(capture_forbids_allocating_and_waiting, Gpu) {
  MUONBENCH_CUDA(cudaStreamBeginCapture(queue.stream, cudaStreamCaptureModeThreadLocal));
  BOOST_CHECK_THROW(allocate_memory(4), DeviceError);
  BOOST_CHECK_THROW(MUONBENCH_CUDA(cudaStreamSynchronize(queue.stream)), DeviceError);
  cudaGraph_t graph = nullptr;
  MUONBENCH_CUDA(cudaStreamEndCapture(queue.stream, &graph));
  MUONBENCH_CUDA(cudaGraphDestroy(graph));
}

BOOST_FIXTURE_TEST_CASE(a_grid_past_the_hardware_limits_is_refused, Gpu) {
  float* nowhere = nullptr;
  BOOST_CHECK_THROW(launch(queue, write_at, dim3(1, 65536), 1, nowhere, 0), DeviceError);
  BOOST_CHECK_THROW(launch(queue, write_at, 0, 1, nowhere, 0), DeviceError);
}

}  // namespace
}  // namespace muonbench::cuda
