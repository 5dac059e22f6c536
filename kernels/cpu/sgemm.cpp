#include "kernels/cpu/sgemm.hpp"

#include <algorithm>

#include <cblas.h>

#include "kernels/cpu/operations.hpp"
#include "kernels/cpu/parallel.hpp"

namespace muonbench::cpu {
namespace {

constexpr Index band_alignment = 16;
constexpr int gemm_only = 1;
constexpr int dealt = 2;

float* floats(const View& view) { return static_cast<float*>(view.data); }
blasint size(Index count) { return static_cast<blasint>(count); }
CBLAS_TRANSPOSE operation(const View& view) {
  return view.is_transposed ? CblasTrans : CblasNoTrans;
}

bool allows_syrk(const Product& p) { return p.symmetric && p.is_own_transpose(); }

ProductPlan usual_plan(const Product& p) {
  if (!p.symmetric || allows_syrk(p)) return {.bands = 1};
  const auto bands = static_cast<int>(std::clamp<Index>(p.out.rows / band_alignment, 1, 8));
  const bool enough_for_all = bands >= 2 * omp_get_max_threads();
  return {bands, gemm_only + (enough_for_all ? dealt : 0)};
}

/// A product as a list of BLAS calls, the larger ones first. A call that is `symmetric` is a SYRK.
class Calls {
 public:
  explicit Calls(const Product& product)
      : product_(product),
        plan_(product.plan.bands > 0 ? product.plan : usual_plan(product)),
        syrk_(allows_syrk(product) && (plan_.algorithm & gemm_only) == 0),
        // A general product is cut across its longer side.
        length_(std::max(product.out.rows, product.out.cols)),
        width_(round_up(ceil_div(length_, plan_.bands), band_alignment)),
        bands_(ceil_div(length_, width_)) {}

  [[nodiscard]] Index count() const { return syrk_ ? 2 * bands_ - 1 : bands_; }
  [[nodiscard]] bool are_dealt() const { return (plan_.algorithm & dealt) != 0; }

  Product operator[](Index i) const {
    const bool on_diagonal = syrk_ && i >= bands_ - 1;
    const Index start = (on_diagonal ? i - (bands_ - 1) : bands_ - 1 - i) * width_;
    const Index width = std::min(width_, length_ - start);
    if (on_diagonal) {
      Product block = product_.block(start, start, width, width);
      block.symmetric = true;
      return block;
    }
    if (product_.symmetric) return product_.block(start, 0, width, syrk_ ? start : start + width);
    return product_.out.rows == length_ ? product_.block(start, 0, width, product_.out.cols)
                                        : product_.block(0, start, product_.out.rows, width);
  }

 private:
  Product product_;
  ProductPlan plan_;
  bool syrk_;
  Index length_, width_, bands_;
};

MUONBENCH_VECTORISED void scale_row(float* out, const float* in, Index count, float factor) {
#pragma omp simd
  for (Index i = 0; i < count; ++i) out[i] = factor * in[i];
}

// BLAS adds in place, so `out` starts as beta * add. Returns the beta that is left to apply.
float start_with_addend(const Product& p) {
  if (!p.add) return 0;
  parallel_for(p.out.rows, p.out.shape().elements(), [&](Index row) {
    scale_row(floats(p.out) + row * p.out.leading, floats(p.add) + row * p.add.leading,
              p.symmetric ? row + 1 : p.out.cols, static_cast<float>(p.beta));
  });
  return 1;
}

void call_blas(const Product& p) {
  const auto alpha = static_cast<float>(p.alpha);
  const float beta = start_with_addend(p);
  if (p.symmetric) {
    cblas_ssyrk(CblasRowMajor, CblasLower, operation(p.left), size(p.out.rows), size(p.depth()),
                alpha, floats(p.left), size(p.left.leading), beta, floats(p.out),
                size(p.out.leading));
  } else {
    cblas_sgemm(CblasRowMajor, operation(p.left), operation(p.right), size(p.out.rows),
                size(p.out.cols), size(p.depth()), alpha, floats(p.left), size(p.left.leading),
                floats(p.right), size(p.right.leading), beta, floats(p.out), size(p.out.leading));
  }
}

}  // namespace

void sgemm(const Product& product) {
  const Calls calls(product);
  // Inside a parallel region OpenBLAS uses one thread, so no bit depends on who takes which call.
  if (calls.are_dealt() && omp_in_parallel() == 0) {
#pragma omp parallel for schedule(dynamic)
    for (Index i = 0; i < calls.count(); ++i) call_blas(calls[i]);
  } else {
    for (Index i = 0; i < calls.count(); ++i) call_blas(calls[i]);
  }
  if (product.symmetric) mirror_lower(product.out);
}

std::vector<ProductPlan> candidate_plans(const Product& product) {
  std::vector<ProductPlan> plans{usual_plan(product)};
  const int threads = omp_get_max_threads();
  const bool shares_threads = product.out.batch < threads;
  const auto consider = [&](int bands, int algorithm) {
    const ProductPlan plan{bands, algorithm};
    const bool fits =
        bands == 1 || bands * band_alignment <= std::max(product.out.rows, product.out.cols);
    if (fits && std::ranges::count(plans, plan) == 0) plans.push_back(plan);
  };
  if (shares_threads && (!product.symmetric || allows_syrk(product))) consider(threads, dealt);
  if (!product.symmetric) return plans;
  if (product.out.rows <= 256) consider(1, gemm_only);
  for (const int bands : {4, 8, 16}) {
    const bool pays = bands > 4 || product.out.rows <= 512;
    if (pays) consider(bands, gemm_only + (bands >= 2 * threads ? dealt : 0));
  }
  return plans;
}

double flops(const Product& product) {
  const Calls calls(product);
  double total = 0;
  for (Index i = 0; i < calls.count(); ++i) {
    const Product call = calls[i];
    const auto side = static_cast<double>(call.out.rows);
    total += call.full_flops() * (call.symmetric ? (side + 1) / (2 * side) : 1);
  }
  return total;
}

}  // namespace muonbench::cpu
