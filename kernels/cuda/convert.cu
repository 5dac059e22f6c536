#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/kernels.hpp"
#include "kernels/cuda/launch.cuh"

namespace muonbench::cuda {
namespace {

// Each matrix is a flat array times one number. With a diagonal, no pack spans two rows.
template <class Out, class In, int width>
__global__ void convert_packs(Conversion job, Index packs_per_matrix) {
  for (Index matrix = blockIdx.y; matrix < job.out.batch; matrix += gridDim.y) {
    const auto* in = static_cast<const Pack<In, width>*>(job.in.data) + matrix * packs_per_matrix;
    auto* out = static_cast<Pack<Out, width>*>(job.out.data) + matrix * packs_per_matrix;
    const double factor = job.factor(matrix, 0, 0);
    for (Index i = thread_in_grid(); i < packs_per_matrix; i += threads_in_grid()) {
      const Pack<In, width> from = in[i];
      Pack<Out, width> to{};
      Index on_diagonal = -1;
      if (job.diagonal != 0)
        on_diagonal = i * width / job.out.cols * (job.out.cols + 1) - i * width;
      for (int j = 0; j < width; ++j) {
        const double scaled = factor * static_cast<float>(from.values[j]);
        to.values[j] = Out(static_cast<float>(j == on_diagonal ? scaled + job.diagonal : scaled));
      }
      out[i] = to;
    }
  }
}

// Padding, cropping, a block, or a factor for each row or column. A warp takes a row piece.
constexpr Index piece_length = 512;

template <class Out, class In>
__global__ void convert_entries(Conversion job, Index pieces_per_row) {
  const Index pieces = job.out.batch * job.out.rows * pieces_per_row;
  for (Index piece = thread_in_grid() / warp_size; piece < pieces;
       piece += threads_in_grid() / warp_size) {
    const Index matrix = piece / pieces_per_row / job.out.rows;
    const Index row = piece / pieces_per_row % job.out.rows;
    const Index first = piece % pieces_per_row * piece_length;
    const Index last = first + piece_length < job.out.cols ? first + piece_length : job.out.cols;
    const Index in_row = matrix * job.in.batch_stride + row * job.in.leading;
    const Index out_row = matrix * job.out.batch_stride + row * job.out.leading;
    for (Index col = first + threadIdx.x % warp_size; col < last; col += warp_size) {
      double value = 0;
      if (row < job.in.rows && col < job.in.cols) {
        const In entry = static_cast<const In*>(job.in.data)[in_row + col];
        value = job.factor(matrix, row, col) * static_cast<float>(entry);
        if (row == col && job.diagonal != 0) value += job.diagonal;  // -0 + 0 is not -0
      }
      static_cast<Out*>(job.out.data)[out_row + col] = Out(static_cast<float>(value));
    }
  }
}

template <class Out, class In>
void convert_as(const Queue& queue, const Conversion& job) {
  constexpr int width = pack_width<Out, In>;
  const Shape shape = job.out.shape();
  const bool uniform = shape == job.in.shape() && job.in.is_dense() && job.out.is_dense() &&
                       job.axis == ScaleAxis::matrix;
  const Index run = job.diagonal == 0 ? shape.matrix_elements() : shape.cols;
  if (uniform && run % width == 0 && pack_aligned(job.in.data, job.out.data)) {
    const Index packs = shape.matrix_elements() / width;
    const dim3 grid(grid_for(queue, ceil_div(packs, block_size)), grid_for_batch(shape.batch));
    launch(queue, convert_packs<Out, In, width>, grid, block_size, job, packs);
  } else {
    const Index pieces_per_row = ceil_div(shape.cols, piece_length);
    const Index blocks =
        ceil_div(shape.batch * shape.rows * pieces_per_row, block_size / warp_size);
    launch(queue, convert_entries<Out, In>, grid_for(queue, blocks), block_size, job,
           pieces_per_row);
  }
}

}  // namespace

void convert(const Queue& queue, const Conversion& conversion) {
  Elements::with(
      conversion.out.type, conversion.in.type,
      [&]<class Out, class In>(Tag<Out>, Tag<In>) { convert_as<Out, In>(queue, conversion); });
}

}  // namespace muonbench::cuda
