#include "harness/judge/gpu_reference.hpp"

#include <cmath>
#include <limits>
#include <map>

#include <fmt/core.h>

#include "kernels/modules/loader.hpp"
#include "reference/spot_checks.hpp"

namespace muonbench {
namespace {

using reference::Matrix;
using reference::Transposed;

// Below this the host takes a fraction of a second, which is less than loading cuSOLVER does.
constexpr Index least_automatic_side = 1024;

bool is_our_gpu(const DeviceChoice& device) { return device.kind.starts_with("cuda"); }

Index least_side(const Case& c) {
  constexpr Index never = std::numeric_limits<Index>::max();
  switch (c.settings->reference) {
    case ReferencePlace::automatic:
      return is_our_gpu(c.device) ? least_automatic_side : never;
    case ReferencePlace::cuda:
      return c.orthogonalises() ? 1 : never;
    case ReferencePlace::cpu:
      break;
  }
  return never;
}

// Never destroyed: at exit, the module's own statics may already be gone.
Fp64Algebra& algebra_on(const DeviceChoice& gpu) {
  static auto* const opened = new std::map<std::string, std::unique_ptr<Fp64Algebra>>;
  std::unique_ptr<Fp64Algebra>& algebra = (*opened)[gpu.name()];
  try {
    if (!algebra) algebra = open_fp64_algebra(gpu.kind, gpu.ordinal);
  } catch (const DeviceError& error) {
    throw DeviceError(
        fmt::format("cannot compute the reference on {}: {}", gpu.name(), error.what()));
  }
  return *algebra;
}

// A result that blew up says nothing against the GPU, and cannot be checked.
bool is_finite(const Matrix& m) { return std::isfinite(reference::norm(m.values)); }

}  // namespace

GpuReference::GpuReference(const Case& c)
    : gpu_(is_our_gpu(c.device) ? c.device : DeviceChoice{"cuda"}), least_side_(least_side(c)) {
  if (takes(1)) algebra_on(gpu_);
}

template <class Compute, class Check>
auto GpuReference::checked(const char* what, Compute compute, Check is_right) {
  std::optional<std::invoke_result_t<Compute, Fp64Algebra&>> result;
  const std::scoped_lock lock(mutex_);
  if (!failure_.empty()) return result;
  try {
    result = compute(algebra_on(gpu_));
    if (!is_right(*result)) failure_ = fmt::format("the GPU's {} failed the host's check", what);
  } catch (const DeviceError& error) {
    failure_ = error.what();
  }
  if (!failure_.empty()) result.reset();
  return result;
}

std::optional<Matrix> GpuReference::multiply(const Matrix& left, const Matrix& right,
                                             Transposed which) {
  const bool flip_left = which == Transposed::left;
  const bool flip_right = which == Transposed::right;
  if (!takes(std::min({left.rows, left.cols, right.rows, right.cols})) || !is_finite(left) ||
      !is_finite(right)) {
    return std::nullopt;
  }
  return checked(
      "product",
      [&](Fp64Algebra& algebra) {
        Matrix out(flip_left ? left.cols : left.rows, flip_right ? right.rows : right.cols);
        algebra.multiply(out.rows, out.cols, flip_left ? left.rows : left.cols,
                         {left.values.data(), flip_left}, {right.values.data(), flip_right},
                         out.values.data());
        return out;
      },
      [&](const Matrix& out) { return reference::is_product(out, left, right, which); });
}

std::optional<reference::Eigenpairs> GpuReference::eigenpairs(const Matrix& symmetric) {
  const Index side = symmetric.rows;
  if (!takes(side) || !is_finite(symmetric)) return std::nullopt;
  return checked(
      "eigendecomposition",
      [&](Fp64Algebra& algebra) {
        reference::Eigenpairs pairs{std::vector<double>(side), Matrix(side, side)};
        algebra.eigenpairs(side, symmetric.values.data(), pairs.values.data(),
                           pairs.vectors.values.data());
        return pairs;
      },
      [&](const reference::Eigenpairs& pairs) {
        return reference::are_eigenpairs(pairs, symmetric);
      });
}

std::optional<reference::Svd> GpuReference::decompose(const Matrix& wide) {
  if (!takes(wide.rows) || !is_finite(wide)) return std::nullopt;
  return checked(
      "SVD",
      [&](Fp64Algebra& algebra) {
        reference::Svd svd{Matrix(wide.rows, wide.rows), std::vector<double>(wide.rows),
                           Matrix(wide.rows, wide.cols)};
        algebra.decompose(wide.rows, wide.cols, wide.values.data(), svd.u.values.data(),
                          svd.s.data(), svd.vt.values.data());
        return svd;
      },
      [&](const reference::Svd& svd) { return reference::is_decomposition(svd, wide); });
}

}  // namespace muonbench
