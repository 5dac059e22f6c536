#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/kernels.hpp"
#include "kernels/cuda/sums.cuh"

namespace muonbench::cuda {
namespace {

// One warp a row.
template <class T>
__global__ void square_rows(LaneSums job) {
  const Index rows = job.in.batch * job.in.rows;
  const Index place = threadIdx.x % warp_size;
  for (Index row = thread_in_grid() / warp_size; row < rows; row += threads_in_grid() / warp_size) {
    const T* values = static_cast<const T*>(job.in.data) + row * job.in.cols;
    double sum = 0;
    for (Index col = place; col < job.in.cols; col += warp_size) {
      const double value = static_cast<float>(values[col]);
      sum += value * value;
    }
    sum = warp_sum(sum);
    if (place == 0) job.squares[row / job.in.rows * job.stride + row % job.in.rows] = sum;
  }
}

// A block takes a strip of 32 columns, so that a warp reads neighbours. Its warps share the rows.
template <class T>
__global__ void square_columns(LaneSums job, Index strips) {
  __shared__ double partial_sums[warps_per_block][warp_size];  // NOLINT(*-avoid-c-arrays)
  const Index matrix = blockIdx.x / strips;
  const Index place = threadIdx.x % warp_size;
  const Index warp = threadIdx.x / warp_size;
  const Index col = blockIdx.x % strips * warp_size + place;
  const T* values = static_cast<const T*>(job.in.data) + matrix * job.in.batch_stride;
  double sum = 0;
  for (Index row = warp; row < job.in.rows && col < job.in.cols; row += warps_per_block) {
    const double value = static_cast<float>(values[row * job.in.cols + col]);
    sum += value * value;
  }
  partial_sums[warp][place] = sum;
  __syncthreads();
  if (warp != 0 || col >= job.in.cols) return;
  for (int other = 1; other < warps_per_block; ++other) sum += partial_sums[other][place];
  job.squares[matrix * job.stride + col] = sum;
}

/// The total arrives in every thread, and all that they wrote before it is visible to all.
__device__ double sum_for_all(double value) {
  __shared__ double total;
  value = block_sum(value);  // its barriers come after the last call's reads of `total`
  if (threadIdx.x == 0) total = value;
  __syncthreads();
  return total;
}

// One block a matrix.
__global__ void find_factors(LaneScaling job) {
  const Index matrix = blockIdx.x;
  double total = 0;
  for (Index lane = threadIdx.x; lane < job.lanes; lane += blockDim.x)
    total += job.squares[matrix * job.stride + lane];
  total = sum_for_all(total);
  double weighted = 0;
  for (Index lane = threadIdx.x; lane < job.lanes; lane += blockDim.x)
    weighted += job.weigh(matrix, lane, total);
  const double shared = job.rule.shared_factor(total, sum_for_all(weighted));
  for (Index i = threadIdx.x; i < job.count; i += blockDim.x) job.write_factor(matrix, i, shared);
}

}  // namespace

void sum_lanes(const Queue& queue, const LaneSums& sums) {
  const Shape shape = sums.in.shape();
  Elements::with(sums.in.type, [&]<class T>(Tag<T>) {
    if (sums.of_columns) {
      const Index strips = ceil_div(shape.cols, warp_size);
      launch(queue, square_columns<T>, static_cast<unsigned>(shape.batch * strips), block_size,
             sums, strips);
    } else {
      const Index blocks = ceil_div(shape.batch * shape.rows, warps_per_block);
      launch(queue, square_rows<T>, grid_for(queue, blocks), block_size, sums);
    }
  });
}

void scale_lanes(const Queue& queue, const LaneScaling& scaling) {
  launch(queue, find_factors, static_cast<unsigned>(scaling.batch), block_size, scaling);
}

}  // namespace muonbench::cuda
