#include <numeric>

#include "kernels/cpu/elements.hpp"
#include "kernels/cpu/operations.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/cpu/sum_of_squares.hpp"

namespace muonbench::cpu {
namespace {

// A thread takes these columns down all the rows, so no sum depends on the number of threads.
constexpr Index strip = 512;

template <class T>
MUONBENCH_VECTORISED void sum_strip(const T* values, Index rows, Index leading, Index width,
                                    double* sums) {
  std::fill_n(sums, width, 0);
  for (Index row = 0; row < rows; ++row) {
#pragma omp simd
    for (Index col = 0; col < width; ++col) {
      const double value = static_cast<float>(values[row * leading + col]);
      sums[col] += value * value;
    }
  }
}

template <class T>
void sum_rows(const LaneSums& job) {
  const Shape shape = job.in.shape();
  parallel_for(shape.batch * shape.rows, shape.elements(), [&](Index row) {
    job.squares[row / shape.rows * job.stride + row % shape.rows] =
        sum_of_squares(static_cast<const T*>(job.in.data) + row * shape.cols, shape.cols);
  });
}

template <class T>
void sum_columns(const LaneSums& job) {
  const Shape shape = job.in.shape();
  const Index strips = ceil_div(shape.cols, strip);
  parallel_for(shape.batch * strips, shape.elements(), [&](Index i) {
    const Index matrix = i / strips;
    const Index first = i % strips * strip;
    sum_strip(static_cast<const T*>(job.in.data) + job.in.offset(matrix, 0, first), shape.rows,
              shape.cols, std::min(strip, shape.cols - first),
              job.squares + matrix * job.stride + first);
  });
}

}  // namespace

void sum_lanes(const LaneSums& job) {
  Elements::with(job.in.type,
                 [&]<class T>(Tag<T>) { job.of_columns ? sum_columns<T>(job) : sum_rows<T>(job); });
}

void scale_lanes(const LaneScaling& job) {
  parallel_for(job.batch, job.batch * job.lanes, [&](Index matrix) {
    const double* squares = job.squares + matrix * job.stride;
    const double total = std::accumulate(squares, squares + job.lanes, 0.0);
    double weighted = 0;
    for (Index lane = 0; lane < job.lanes; ++lane) weighted += job.weigh(matrix, lane, total);
    const double shared = job.rule.shared_factor(total, weighted);
    for (Index i = 0; i < job.count; ++i) job.write_factor(matrix, i, shared);
  });
}

}  // namespace muonbench::cpu
