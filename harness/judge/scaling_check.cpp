#include "harness/judge/scaling_check.hpp"

#include <cmath>

#include <fmt/core.h>

#include "harness/judge/host_copy.hpp"
#include "reference/normalisation.hpp"
#include "reference/rounding.hpp"

namespace muonbench {
namespace {

std::vector<double> fetch_scales(Device& device, const double* scales, Index matrix, Index count) {
  std::vector<double> host(count, 1);
  if (scales != nullptr)
    device.download(host.data(), scales + matrix * count, count * Index{sizeof(double)});
  return host;
}

std::string compare_scale(const std::string& name, double got, double exact) {
  if (std::fabs(got - exact) <= 0x1p-23 * exact) return "";
  return fmt::format("{} is {:.9g} and should be {:.9g}", name, got, exact);
}

}  // namespace

std::string check_reduction(Device& device, const Reduction& reduction, Index matrix) {
  HostMatrix in;
  in.fetch(device, reduction.in, matrix);
  // Coupled decay feeds an earlier step's blow-up back in. That is judged on the end result.
  if (first_non_finite(in.values()) >= 0) return "";
  const Normalisation& rule = reduction.rule;
  const std::vector<double> scales =
      fetch_scales(device, reduction.scale, matrix, reduction.scales_per_matrix());
  const double prescale = fetch_scales(device, reduction.prescale, matrix, 1).front();

  double squares = 0;
  for (Index row = 0; row < reduction.in.rows; ++row) {
    const float* values = in.row(row);
    double magnitudes = 0;
#pragma omp simd reduction(+ : squares, magnitudes)
    for (Index col = 0; col < reduction.in.cols; ++col) {
      squares += static_cast<double>(values[col]) * values[col];
      magnitudes += std::fabs(values[col]);
    }
    if (rule.norm != Norm::aol) continue;
    std::string finding =
        compare_scale(fmt::format("the factor of row {}", row), scales[row],
                      reference::scale_for_row(rule, magnitudes / prescale / prescale));
    if (!finding.empty()) return finding;
  }
  if (rule.norm == Norm::aol) return "";

  const bool schatten = rule.norm == Norm::schatten4;
  const double exact = reference::scale_for_norm(
      rule, schatten ? std::pow(squares, 0.25) / prescale : std::sqrt(squares));
  std::string finding = compare_scale("the factor", scales.front(), exact);
  if (!finding.empty() || !schatten) return finding;
  return compare_scale("the factor of XX^T",
                       fetch_scales(device, reduction.gram_scale, matrix, 1).front(),
                       std::pow(scales.front() / prescale, 2));
}

std::string check_conversion(Device& device, const Conversion& conversion, Index matrix) {
  HostMatrix in;
  HostMatrix out;
  in.fetch(device, conversion.in, matrix);
  out.fetch(device, conversion.out, matrix);
  const std::vector<double> scales =
      fetch_scales(device, conversion.scale, matrix, conversion.scales_per_matrix());
  const reference::Format& stored = reference::format_of(conversion.out.type);
  const Index per_row = conversion.axis == ScaleAxis::row ? 1 : 0;
  const Index per_column = conversion.axis == ScaleAxis::column ? 1 : 0;

  for (Index row = 0; row < conversion.out.rows; ++row) {
    const Index copied = row < conversion.in.rows ? conversion.in.cols : 0;
    for (Index col = 0; col < conversion.out.cols; ++col) {
      double exact = 0;
      if (col < copied) {
        exact = conversion.alpha * scales[row * per_row + col * per_column] * in.row(row)[col] +
                (row == col ? conversion.diagonal : 0);
      }
      // It may be rounded to fp32 on the way.
      const double allowed =
          (stored.unit_roundoff + 0x1p-23) * std::fabs(exact) + stored.smallest_spacing;
      const double got = out.row(row)[col];
      if (std::fabs(got - exact) <= allowed || !(std::fabs(exact) <= stored.max)) continue;
      return fmt::format("entry [{}, {}] is {:.7g} and should be {:.7g}", row, col, got, exact);
    }
  }
  return "";
}

}  // namespace muonbench
