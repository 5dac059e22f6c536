#include "kernels/cuda/sim/threads.hpp"

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>

#include "kernels/cuda/sim/block.hpp"
#include "kernels/cuda/sim/machine.hpp"
#include "kernels/cuda/sim/tensor_core.hpp"

// NOLINTBEGIN(readability-identifier-naming)
uint3 threadIdx;
uint3 blockIdx;
dim3 blockDim;
dim3 gridDim;
// NOLINTEND(readability-identifier-naming)

namespace muonbench::cuda::sim {
namespace {

using boost::context::fiber;
constexpr int shared_bytes_unasked = 48 << 10;
constexpr int most_shared_bytes = 99 << 10;  // on the smallest of the cards since the A100

enum class Stop : std::uint8_t { barrier, warp, end };

struct Thread {
  fiber body;
  fiber scheduler;
  uint3 index{};
  Stop stop = Stop::barrier;
  void (*instruction)(const Requests&) = nullptr;  // at which it waits for its warp
  void* request = nullptr;
  std::optional<AsyncCopies> copies;
};

Thread* running = nullptr;
const Card* card = nullptr;
alignas(128) std::array<std::byte, most_shared_bytes> shared_memory;
std::size_t shared_bytes = 0;
std::map<const void*, int> shared_bytes_asked;

struct Shuffle {
  double offered;
  std::size_t offset;
  double received = 0;
};

void shuffle_down(WarpOf<Shuffle> warp) {
  for (std::size_t lane = 0; lane < warp_lanes; ++lane) {
    const std::size_t source = lane + warp[lane].offset;
    warp[lane].received = warp[source < warp_lanes ? source : lane].offered;
  }
}

void pause(Stop stop) {
  Thread* self = running;
  self->stop = stop;
  self->scheduler = std::move(self->scheduler).resume();
}

// Runs a warp as far as it can go alone: to the next barrier, or to its end.
void advance_warp(std::span<Thread> lanes, bool backwards) {
  for (;;) {
    for (std::size_t i = 0; i < lanes.size(); ++i) {
      running = &lanes[backwards ? lanes.size() - 1 - i : i];
      threadIdx = running->index;
      if (running->stop != Stop::end) running->body = std::move(running->body).resume();
    }
    if (std::ranges::count(lanes, Stop::warp, &Thread::stop) == 0) return;
    Requests requests{};
    for (std::size_t lane = 0; lane < warp_lanes; ++lane) {
      require(lane < lanes.size() && lanes[lane].stop == Stop::warp &&
                  lanes[lane].instruction == lanes[0].instruction,
              "an instruction of the whole warp was not reached by all 32 lanes");
      requests[lane] = lanes[lane].request;
    }
    lanes[0].instruction(requests);
  }
}

void run_block(bool backwards, const std::function<void()>& kernel) {
  static const boost::context::pooled_fixedsize_stack stacks(std::size_t{64} << 10U);
  std::ranges::fill(block_memory(), std::byte{0xFF});
  std::vector<Thread> threads(std::size_t{blockDim.x} * blockDim.y * blockDim.z);
  for (unsigned i = 0; Thread& thread : threads) {
    thread.index = {i % blockDim.x, i / blockDim.x % blockDim.y, i / blockDim.x / blockDim.y};
    thread.body = fiber(std::allocator_arg, boost::context::pooled_fixedsize_stack(stacks),
                        [&thread, &kernel](fiber&& scheduler) {
                          thread.scheduler = std::move(scheduler);
                          kernel();
                          thread.stop = Stop::end;
                          return std::move(thread.scheduler);
                        });
    ++i;
  }

  const std::size_t warps = (threads.size() + warp_lanes - 1) / warp_lanes;
  for (;;) {
    for (std::size_t i = 0; i < warps; ++i) {
      const std::size_t first = (backwards ? warps - 1 - i : i) * warp_lanes;
      advance_warp(std::span(threads).subspan(first, std::min(warp_lanes, threads.size() - first)),
                   backwards);
    }
    const auto ended = std::ranges::count(threads, Stop::end, &Thread::stop);
    if (ended == std::ssize(threads)) return;
    require(ended == 0, "a barrier was not reached by every thread of the block");
  }
}

}  // namespace

const Card& running_card() { return *card; }
std::span<std::byte> block_memory() { return {shared_memory.data(), shared_bytes}; }
AsyncCopies& async_copies() {
  std::optional<AsyncCopies>& copies = running->copies;
  return copies ? *copies : copies.emplace();
}

void join_warp(void (*instruction)(const Requests&), void* request) {
  running->instruction = instruction;
  running->request = request;
  pause(Stop::warp);
}

void run_grid(const Launch& sizes, bool backwards, const std::function<void()>& thread) {
  const dim3 grid = gridDim = sizes.grid;
  blockDim = sizes.block;
  shared_bytes = sizes.shared_bytes;
  card = &simulated_card();
  const std::uint64_t blocks = std::uint64_t{grid.x} * grid.y * grid.z;
  for (std::uint64_t i = 0; i < blocks; ++i) {
    const std::uint64_t n = backwards ? blocks - 1 - i : i;
    blockIdx = {static_cast<unsigned>(n % grid.x), static_cast<unsigned>(n / grid.x % grid.y),
                static_cast<unsigned>(n / grid.x / grid.y)};
    run_block(backwards, thread);
  }
}

void launch(cudaStream_t stream, const void* kernel, const Launch& sizes,
            std::function<void()> thread) {
  runtime_call("launch", [&] {
    const auto [grid, block, bytes] = sizes;
    require(grid.x >= 1 && grid.x < 1U << 31U && grid.y >= 1 && grid.y <= 65535 && grid.z >= 1 &&
                grid.z <= 65535,
            "the grid is empty or too large");
    const unsigned threads = block.x * block.y * block.z;
    require(threads >= 1 && threads <= 1024, "the block is empty or too large");
    require(bytes <= shared_bytes_unasked || bytes <= shared_bytes_asked[kernel],
            "so much shared memory was not asked for");
    enqueue(stream, [sizes, thread = std::move(thread)](bool replayed) {
      // Every checked result is compared with its replay, and so with the other order.
      run_grid(sizes, replayed, thread);
    });
  });
}

}  // namespace muonbench::cuda::sim

namespace sim = muonbench::cuda::sim;

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
void __syncthreads() { sim::pause(sim::Stop::barrier); }

double __shfl_down_sync(unsigned /*mask*/, double value, int offset) {
  sim::Shuffle request{value, static_cast<std::size_t>(offset)};
  sim::with_warp<sim::shuffle_down>(request);
  return request.received;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute name, int bytes) {
  return sim::runtime_call(__func__, [&] {
    sim::require(name == cudaFuncAttributeMaxDynamicSharedMemorySize, "an unknown attribute");
    sim::require(bytes <= sim::most_shared_bytes, "some cards lack so much shared memory");
    sim::shared_bytes_asked[kernel] = bytes;
  });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* /*kernel*/) {
  return sim::runtime_call(
      __func__, [&] { attributes->ptxVersion = sim::simulated_card().compute_capability; });
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

long long clock64() {
  static long long cycles = 0;
  return cycles += 10'000;
}
