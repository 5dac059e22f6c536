#include <algorithm>
#include <cstring>
#include <map>

#include <sys/mman.h>

#include "kernels/cuda/sim/machine.hpp"

namespace muonbench::cuda::sim {
namespace {

// Not a multiple of 512, so that blocks have the 256-byte alignment that CUDA promises and no more.
constexpr std::size_t fence = 4096 + 256;
constexpr unsigned char poison = 0xFF;

std::map<unsigned char*, std::size_t, std::less<>>& blocks() {
  static std::map<unsigned char*, std::size_t, std::less<>> sizes;
  return sizes;
}

// A large block gets whole huge pages, which are far quicker to open and close than small ones.
std::size_t mapped_bytes(std::size_t bytes) {
  const std::size_t page = bytes < 512U << 10U ? 4096 : 2U << 20U;
  return (bytes + 2 * fence + page - 1) / page * page;
}

// With one system call for each run of neighbouring blocks.
void protect_all(int protection) {
  for (auto block = blocks().begin(); block != blocks().end();) {
    unsigned char* const first = block->first;
    std::size_t bytes = 0;
    for (; block != blocks().end() && block->first == first + bytes; ++block)
      bytes += mapped_bytes(block->second);
    mprotect(first - fence, bytes, protection);
  }
}

bool fence_is_whole(const unsigned char* start) {
  return *start == poison && std::memcmp(start, start + 1, fence - 1) == 0;
}

}  // namespace

std::size_t allocated_bytes() {
  std::size_t total = 0;
  for (const auto& [start, bytes] : blocks()) total += bytes;
  return total;
}

void* allocate(std::size_t bytes) {
  if (bytes > memory_capacity - allocated_bytes()) return nullptr;
  const std::size_t mapped = mapped_bytes(bytes);
  void* pages = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
  madvise(pages, mapped, MADV_HUGEPAGE);
  std::memset(pages, poison, mapped);
  mprotect(pages, mapped, PROT_NONE);
  return blocks().emplace(static_cast<unsigned char*>(pages) + fence, bytes).first->first;
}

void release(void* memory) {
  const auto block = blocks().find(static_cast<unsigned char*>(memory));
  require(block != blocks().end(), "the pointer is not a live allocation");
  munmap(block->first - fence, mapped_bytes(block->second));
  blocks().erase(block);
}

bool is_device_range(const void* start, std::size_t bytes) {
  const auto* first = static_cast<const unsigned char*>(start);
  const auto after = blocks().upper_bound(first);
  if (after == blocks().begin()) return false;
  const auto& [block, size] = *std::prev(after);
  return static_cast<std::size_t>(first - block) + bytes <= size;
}

void with_memory_open(const std::function<void()>& work) {
  protect_all(PROT_READ | PROT_WRITE);
  try {
    work();
  } catch (...) {
    protect_all(PROT_NONE);
    throw;
  }
  const bool whole = std::ranges::all_of(blocks(), [](const auto& block) {
    return fence_is_whole(block.first - fence) && fence_is_whole(block.first + block.second);
  });
  protect_all(PROT_NONE);
  require(whole, "memory next to an allocation was written");
}

}  // namespace muonbench::cuda::sim
