#include "kernels/cuda/sim/matmul.hpp"

#include <algorithm>
#include <cmath>

#include <cblas.h>

#include "kernels/cpu/elements.hpp"
#include "kernels/cuda/sim/tensor_core.hpp"
#include "kernels/view.hpp"

namespace muonbench::cuda::sim {
namespace {

/// Calls `visit(entry, row, col)`.
void for_each(const Matrix& matrix, auto visit) {
  cpu::Elements::with(matrix.type, [&]<class T>(Tag<T>) {
    T* entries = reinterpret_cast<T*>(matrix.data);
    for (Index col = 0; col < matrix.cols; ++col) {
      for (Index row = 0; row < matrix.rows; ++row)
        visit(entries[col * matrix.leading + row], row, col);
    }
  });
}

Precision tensor_core_precision(Storage type) {
  switch (type) {
    case Storage::bf16:
      return Precision::bf16;
    case Storage::fp16:
      return Precision::fp16;
    case Storage::fp32:
      break;
  }
  return Precision::tf32;
}

/// Strips of 16 rows, padded with zeros. Entry `strip * cols + col` is one column of a strip.
std::vector<Factors> strips_of(const Matrix& matrix, bool transposed) {
  const Index cols = transposed ? matrix.rows : matrix.cols;
  std::vector<Sums> values(ceil_div(transposed ? matrix.cols : matrix.rows, lanes) * cols);
  for_each(matrix, [&](auto entry, Index row, Index col) {
    if (transposed) std::swap(row, col);
    values[row / lanes * cols + col][row % lanes] = static_cast<float>(entry);
  });
  std::vector<Factors> strips(values.size());
  std::ranges::transform(values, strips.begin(), [&](const Sums& column) {
    return factors_of(column, tensor_core_precision(matrix.type));
  });
  return strips;
}

/// op(A) op(B), with so many elements from one column to the next.
struct Dense {
  Index leading;
  std::vector<float> values;
};

Dense on_tensor_cores(const Matmul& job, const Matrix& a, const Matrix& b, const Matrix& d) {
  const Card& card = simulated_card();
  const Index depth = job.transpose_a ? a.rows : a.cols;
  const std::vector<Factors> left = strips_of(a, job.transpose_a);
  const std::vector<Factors> right = strips_of(b, !job.transpose_b);
  Dense product{round_up(d.rows, lanes), std::vector<float>(round_up(d.rows, lanes) * d.cols)};
  constexpr Index worth_a_fork = 1 << 20;
#pragma omp parallel for if (d.rows * d.cols * depth > worth_a_fork)
  for (Index col = 0; col < d.cols; ++col) {
    std::vector<Factor> column(depth);
    for (Index k = 0; k < depth; ++k) column[k] = right[col / lanes * depth + k][col % lanes];
    for (Index top = 0; top < d.rows; top += lanes) {
      Sums sums{};
      accumulate(card, tensor_core_precision(d.type),
                 std::span(left).subspan(top / lanes * depth, depth), column, sums);
      std::ranges::copy(sums, &product.values[col * product.leading + top]);
    }
  }
  return product;
}

Dense in_fp32(const Matmul& job, const Matrix& a, const Matrix& b, const Matrix& d) {
  const auto size = [](Index count) { return static_cast<blasint>(count); };
  Dense product{d.rows, std::vector<float>(d.rows * d.cols)};
  cblas_sgemm(CblasColMajor, job.transpose_a ? CblasTrans : CblasNoTrans,
              job.transpose_b ? CblasTrans : CblasNoTrans, size(d.rows), size(d.cols),
              size(job.transpose_a ? a.rows : a.cols), 1, reinterpret_cast<const float*>(a.data),
              size(a.leading), reinterpret_cast<const float*>(b.data), size(b.leading), 0,
              product.values.data(), size(d.rows));
  return product;
}

}  // namespace

bool are_disjoint(const std::vector<Matrix>& matrices) {
  if (matrices.size() == 1) return true;
  std::vector<const std::byte*> columns;
  for (const Matrix& matrix : matrices) {
    for (Index col = 0; col < matrix.cols; ++col)
      columns.push_back(matrix.data + col * matrix.leading * bytes_of(matrix.type));
  }
  std::ranges::sort(columns);
  const Index length = matrices.front().rows * bytes_of(matrices.front().type);
  return std::ranges::adjacent_find(columns, [&](const std::byte* first, const std::byte* next) {
           return next - first < length;
         }) == columns.end();
}

void Matmul::run(const Matrix& a, const Matrix& b, const Matrix& c, const Matrix& d) const {
  Dense result =
      d.type == Storage::fp32 && !tf32 ? in_fp32(*this, a, b, d) : on_tensor_cores(*this, a, b, d);
  const auto at = [&](Index row, Index col) -> float& {
    return result.values[col * result.leading + row];
  };
  for (float& value : result.values) value *= alpha;
  if (beta != 0) {
    for_each(c, [&](auto entry, Index row, Index col) {
      at(row, col) = std::fma(beta, static_cast<float>(entry), at(row, col));
    });
  }
  for_each(d, [&]<class T>(T& entry, Index row, Index col) { entry = T(at(row, col)); });
}

}  // namespace muonbench::cuda::sim
