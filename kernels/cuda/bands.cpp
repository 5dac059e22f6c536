#include <algorithm>

#include "kernels/cuda/kernels.hpp"
#include "kernels/cuda/products.hpp"

namespace muonbench::cuda {
namespace {

constexpr Index library_tile = 128;
constexpr Index narrowest_band = 8;  // 16 bytes of a 16-bit type

// A split pays only while each band still fills the GPU: from about one 4096 x 4096 result.
int band_count(const Product& product) {
  if (!product.symmetric) return 1;
  if (product.plan.bands > 0 && product.plan.products == Products::library)
    return product.plan.bands;
  const bool fills_gpu = product.out.shape().elements() >= Index{4096} * 4096;
  return fills_gpu ? static_cast<int>(std::clamp<Index>(product.out.rows / 256, 1, 4)) : 1;
}

// Row bands that stop at the diagonal: n of them do (n + 1) / 2n of the full work.
template <class Visit>
void for_each_part(const Product& job, Visit visit) {
  const int bands = band_count(job);
  if (bands == 1) return visit(job);
  const Index side = job.out.rows;
  const Index height =
      round_up(ceil_div(side, bands), side >= bands * library_tile ? library_tile : narrowest_band);
  for (Index top = 0; top < side; top += height) {
    const Index bottom = std::min(side, top + height);
    visit(job.block(top, 0, bottom - top, bottom));
  }
}

void multiply(const Queue& queue, Gemm& gemm, const Product& product) {
  for_each_part(product, [&](const Product& part) { gemm.run(queue, part); });
  if (product.symmetric) mirror_lower(queue, product.out);
}

std::vector<ProductPlan> candidate_plans(Gemm& gemm, const Product& product) {
  Product trial = product;
  trial.plan = {};
  const int usual = band_count(trial);
  std::vector<int> splits{usual};
  for (const int bands : {1, 2, 3, 4, 8}) {
    const bool fits = bands == 1 || bands * library_tile <= product.out.rows;
    if (product.symmetric && fits && bands != usual) splits.push_back(bands);
  }

  std::vector<ProductPlan> plans;
  for (const int bands : splits) {
    trial.plan.bands = bands;
    int algorithms = 0;
    for_each_part(trial, [&](const Product& part) {
      algorithms = std::max(algorithms, gemm.algorithm_count(part));
    });
    for (int algorithm = 0; algorithm < algorithms; ++algorithm)
      plans.push_back({bands, algorithm});
  }
  return plans;
}

double flops(const Product& product) {
  double total = 0;
  for_each_part(product, [&](const Product& part) { total += part.full_flops(); });
  return total;
}

}  // namespace

ProductImplementation library_products(const Queue& queue, Gemm& gemm) {
  return {.candidates = [&gemm](const Product& product) { return candidate_plans(gemm, product); },
          .flops = flops,
          .run = [queue, &gemm](const Product& product) { multiply(queue, gemm, product); }};
}

ProductImplementation full_products(const Queue& queue, Gemm& gemm) {
  return {.name = Products::full,
          .why_unsupported =
              [](const Product& product) {
                if (!product.symmetric) return "the product is not symmetric";
                return product.is_own_transpose() ? "" : "the Gram variant needs the mirror";
              },
          .candidates =
              [&gemm](const Product& product) {
                std::vector<ProductPlan> plans;
                for (int algorithm = 0; algorithm < gemm.algorithm_count(product); ++algorithm)
                  plans.push_back({1, algorithm, Products::full});
                return plans;
              },
          .flops = &Product::full_flops,
          .run = [queue, &gemm](const Product& product) { gemm.run(queue, product); }};
}

}  // namespace muonbench::cuda
