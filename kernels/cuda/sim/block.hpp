#pragma once

#include <array>
#include <cstddef>
#include <deque>
#include <span>

// What an emulated instruction can reach of the block that is running.

namespace muonbench::cuda::sim {

struct Card;
inline constexpr std::size_t warp_lanes = 32;

const Card& running_card();
/// Its dynamic shared memory, which starts as NaN.
std::span<std::byte> block_memory();

struct AsyncCopies {
  struct Copy {
    std::byte* to;
    const void* from;
    int group;
  };
  std::deque<Copy> started;
  int committed = 0;  ///< groups
};
/// The running thread's.
AsyncCopies& async_copies();

using Requests = std::array<void*, warp_lanes>;

/// Each lane's request to an instruction that the whole warp executes.
template <class Request>
class WarpOf {
 public:
  explicit WarpOf(const Requests& requests) : requests_(&requests) {}
  Request& operator[](std::size_t lane) const { return *static_cast<Request*>((*requests_)[lane]); }

 private:
  const Requests* requests_;
};

void join_warp(void (*instruction)(const Requests&), void* request);

/// Waits until all 32 lanes have come to this `instruction`, which then runs once, and may throw.
template <auto instruction, class Request>
void with_warp(Request& request) {
  join_warp([](const Requests& all) { instruction(WarpOf<Request>(all)); }, &request);
}

}  // namespace muonbench::cuda::sim
