#include <cstdint>

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/kernels.hpp"
#include "kernels/cuda/launch.cuh"

namespace muonbench::cuda {
namespace {

constexpr int tile_size = 64;

// A block takes one tile of the lower triangle through shared memory, so that its reads and its
// writes are both 16-byte accesses along rows. No other block touches that tile or its image.
template <class Bits>
__global__ void mirror_tiles(View matrices) {
  if (blockIdx.x > blockIdx.y) return;
  constexpr int width = pack_width<Bits>;
  constexpr int packs_per_row = tile_size / width;
  constexpr int rows_at_once = block_size / packs_per_row;
  using Row = Pack<Bits, width>;
  // One more word in each row spreads a column of the tile over the banks.
  __shared__ Bits tile[tile_size][tile_size + 4 / sizeof(Bits)];  // NOLINT(*-avoid-c-arrays)
  const Index top = Index{blockIdx.y} * tile_size;
  const Index left = Index{blockIdx.x} * tile_size;
  const int first_y = static_cast<int>(threadIdx.x) / packs_per_row;
  const int x = static_cast<int>(threadIdx.x) % packs_per_row * width;

  for (Index matrix = blockIdx.z; matrix < matrices.batch; matrix += gridDim.z) {
    Bits* data = static_cast<Bits*>(matrices.data) + matrix * matrices.batch_stride;
    for (int y = first_y; y < tile_size; y += rows_at_once) {
      if (top + y >= matrices.rows || left + x > top + y) continue;
      const Row row = *reinterpret_cast<const Row*>(data + (top + y) * matrices.leading + left + x);
      for (int i = 0; i < width; ++i) tile[y][x + i] = row.values[i];
    }
    __syncthreads();
    for (int y = first_y; y < tile_size; y += rows_at_once) {
      if (top + x >= matrices.rows || top + x + width <= left + y) continue;
      Row row{};
      for (int i = 0; i < width; ++i) {
        // A pack that straddles the diagonal keeps what lies below it.
        row.values[i] = top + x + i > left + y ? tile[x + i][y] : tile[y][x + i];
      }
      // Indexing makes it one store. With the offset inside the cast, nvcc splits it in four.
      reinterpret_cast<Row*>(data)[((left + y) * matrices.leading + top + x) / width] = row;
    }
    __syncthreads();  // the next matrix overwrites the tile
  }
}

}  // namespace

void mirror_lower(const Queue& queue, const View& matrices) {
  if (!pack_aligned(matrices.data) ||
      matrices.rows % 8 + matrices.leading % 8 + matrices.batch_stride % 8 != 0) {
    throw DeviceError("a symmetric result must be aligned, and padded to a multiple of 8");
  }
  const auto tiles = static_cast<unsigned>(ceil_div(matrices.rows, tile_size));
  launch(queue,
         matrices.type == Storage::fp32 ? mirror_tiles<std::uint32_t> : mirror_tiles<std::uint16_t>,
         dim3(tiles, tiles, grid_for_batch(matrices.batch)), block_size, matrices);
}

}  // namespace muonbench::cuda
