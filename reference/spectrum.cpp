#include "reference/spectrum.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <cblas.h>

#include "reference/random.hpp"
#include "reference/rounding.hpp"

namespace muonbench::reference {

std::vector<double> singular_values(const Matrix& wide) {
  std::vector<double> values = symmetric_eigenvalues(gram(wide));
  for (double& value : values) value = std::sqrt(std::max(0.0, value));
  std::ranges::reverse(values);
  return values;
}

double largest_singular_value(std::span<const float> entries, Index rows, Index cols) {
  constexpr int products = 16;
  Random random(0);
  std::vector<float> from(cols);
  std::vector<float> to(rows);
  for (float& value : from) value = static_cast<float>(random.centred());
  float size = 0;
  for (int i = 0; i < products; ++i) {
    cblas_sgemv(CblasRowMajor, i % 2 == 0 ? CblasNoTrans : CblasTrans, static_cast<int>(rows),
                static_cast<int>(cols), 1, entries.data(), static_cast<int>(cols), from.data(), 1,
                0, to.data(), 1);
    size = std::sqrt(std::inner_product(to.begin(), to.end(), to.begin(), 0.0F));
    if (size == 0 || !std::isfinite(size)) break;
    for (float& value : to) value /= size;
    std::swap(from, to);
  }
  return size;
}

// Singular values below the input's own rounding noise have no direction worth recovering.
Index numerical_rank(std::span<const double> values, Index rows, Index cols, Storage source) {
  const double noise = source == Storage::fp32 ? 0x1p-23
                                               : format_of(source).unit_roundoff *
                                                     (1 / std::sqrt(rows) + 1 / std::sqrt(cols));
  const double floor = noise * norm(values);
  return std::ranges::count_if(values, [&](double s) { return s > floor; });
}

double method_error(std::span<const double> values, Index rank) {
  std::vector<double> miss(values.begin(), values.begin() + rank);
  for (double& value : miss) value -= 1;
  return norm(miss) / std::sqrt(rank);
}

}  // namespace muonbench::reference
