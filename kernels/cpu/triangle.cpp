#include <memory>

#include "kernels/cpu/micro_kernel.hpp"
#include "kernels/cpu/operations.hpp"
#include "kernels/cpu/parallel.hpp"

namespace muonbench::cpu {
namespace {

// A tile's sums and a slice of both its operands then take 700 KiB of the level 2 cache.
constexpr Index most_slice_steps = 256;
constexpr Index most_tile_side = 240;
constexpr Index line_floats = 16;

const MicroKernel& kernel_for(const Product& product) {
  const std::span<const MicroKernel> kernels = micro_kernels(product.precision);
  return kernels[product.plan.algorithm < std::ssize(kernels) ? product.plan.algorithm : 0];
}

/// How one matrix's product is cut into pieces of packing and into tiles. The bits of the result
/// do not depend on which thread takes which, nor on how many there are.
class Job {
 public:
  Job(const Product& product, Index threads) : kernel_(&kernel_for(product)) {
    const Index lanes = kernel_->lanes;
    const Index block_steps = lanes / kernel_->depth_a_step;
    const Index steps = ceil_div(product.depth(), lanes) * block_steps;
    const Index slice = round_up(ceil_div(steps, ceil_div(steps, most_slice_steps)), block_steps);
    left_ = {nullptr, ceil_div(product.out.rows, lanes), steps, slice, lanes};
    right_ = {nullptr, ceil_div(product.out.cols, lanes), steps, slice, lanes};
    is_packed_once_ = product.is_own_transpose();

    // Smaller tiles, until the last one that a thread takes is a small part of its work.
    const Index blocks = left_.panels * right_.panels / (product.symmetric ? 2 : 1);
    tile_panels_ = most_tile_side / lanes;
    while (threads > 1 && tile_panels_ > 3 && blocks < 6 * threads * tile_panels_ * tile_panels_)
      tile_panels_ -= 3;
  }

  [[nodiscard]] Index packed_floats() const {
    return round_up(left_.floats() + (is_packed_once_ ? 0 : right_.floats()), line_floats);
  }
  [[nodiscard]] Index tile_floats() const {
    return std::min(tile_panels_, left_.panels) * std::min(tile_panels_, right_.panels) *
           left_.lanes * left_.lanes;
  }

  /// `for_each(count, body)` does the pieces of one phase, and returns when all are done.
  template <class ForEach>
  void run(const Product& product, float* packed, float* sums, ForEach for_each) const {
    Packed left = left_;
    Packed right = right_;
    left.data = packed;
    right.data = is_packed_once_ ? packed : packed + left.floats();
    const Index left_pieces = pieces(left);
    for_each(left_pieces + (is_packed_once_ ? 0 : pieces(right)), [&](Index i) {
      i < left_pieces ? pack(product.left, product.precision, left, i)
                      : pack(product.right.transposed(), product.precision, right, i - left_pieces);
    });

    const Index across = ceil_div(right.panels, tile_panels_);
    for_each(ceil_div(left.panels, tile_panels_) * across, [&](Index i) {
      const Tile tile{range(left, i / across, tile_panels_),
                      range(right, i % across, tile_panels_)};
      if (!product.symmetric || tile.cols.first <= tile.rows.first)
        kernel_->multiply(product, left, right, tile, sums);
    });
  }

 private:
  static constexpr Index piece_panels = 16;

  static PanelRange range(const Packed& packed, Index number, Index size) {
    return {number * size, std::min(packed.panels, (number + 1) * size)};
  }
  static Index slices(const Packed& packed) { return ceil_div(packed.steps, packed.slice_steps); }
  static Index pieces(const Packed& packed) {
    return slices(packed) * ceil_div(packed.panels, piece_panels);
  }
  void pack(const View& operand, Precision precision, const Packed& to, Index piece) const {
    kernel_->pack(operand, precision, to, range(to, piece / slices(to), piece_panels),
                  piece % slices(to) * to.slice_steps);
  }

  const MicroKernel* kernel_;
  Packed left_{};
  Packed right_{};
  bool is_packed_once_ = false;
  Index tile_panels_ = 0;
};

/// At least `count` floats, from the start of a cache line.
float* aligned_floats(std::vector<float>& scratch, Index count) {
  if (std::ssize(scratch) < count + line_floats) {
    scratch = std::vector<float>();  // frees the old block before the new one is taken
    scratch.resize(count + line_floats);
  }
  void* start = scratch.data();
  std::size_t room = scratch.size() * sizeof(float);
  return static_cast<float*>(std::align(line_floats * sizeof(float), 0, start, room));
}

// Each thread has whole matrices, and the same ones in every product, so they stay in its cache.
void run_a_thread_each(const Product& product, Index threads, std::vector<float>& scratch) {
  const Job job(product, 1);
  const Index each = job.packed_floats() + job.tile_floats();
  float* start = aligned_floats(scratch, each * threads);
#pragma omp parallel for schedule(static) num_threads(threads)
  for (Index matrix = 0; matrix < product.out.batch; ++matrix) {
    float* own = start + each * omp_get_thread_num();
    job.run(product.matrices(matrix, 1), own, own + job.packed_floats(),
            [](Index count, auto body) {
              for (Index i = 0; i < count; ++i) body(i);
            });
  }
}

void run_together(const Product& product, Index threads, std::vector<float>& scratch) {
  const Job job(product, threads);
  float* start = aligned_floats(scratch, job.packed_floats() + job.tile_floats() * threads);
#pragma omp parallel num_threads(threads)
  {
    float* sums = start + job.packed_floats() + job.tile_floats() * omp_get_thread_num();
    job.run(product, start, sums, [](Index count, auto body) {
#pragma omp for schedule(dynamic)
      for (Index i = 0; i < count; ++i) body(i);
    });
  }
}

void run(const Product& product, std::vector<float>& scratch) {
  constexpr double worth_a_fork = 1e6;  // operations
  const Index threads = product.full_flops() < worth_a_fork ? 1 : omp_get_max_threads();
  const Index dealt = product.out.batch / threads * threads;
  if (dealt > 0) run_a_thread_each(product.matrices(0, dealt), threads, scratch);
  for (Index matrix = dealt; matrix < product.out.batch; ++matrix)
    run_together(product.matrices(matrix, 1), threads, scratch);
}

// Blocks on the diagonal are computed whole. The padding of a ragged block is not counted.
double flops(const Product& product) {
  return product.symmetric ? product.tiled_triangle_flops(kernel_for(product).lanes)
                           : product.full_flops();
}

std::vector<ProductPlan> candidates(const Product& product) {
  std::vector<ProductPlan> plans;
  for (int algorithm = 0; algorithm < std::ssize(micro_kernels(product.precision)); ++algorithm)
    plans.push_back({1, algorithm, Products::triangle});
  return plans;
}

}  // namespace

ProductImplementation triangle_products(std::vector<float>& scratch) {
  return {.name = Products::triangle,
          .is_default = true,
          .why_unsupported =
              [](const Product& product) {
                return micro_kernels(product.precision).empty() ? "the processor lacks AVX2" : "";
              },
          .candidates = candidates,
          .flops = flops,
          .is_native = [](const Product& product) { return kernel_for(product).depth_a_step == 2; },
          .run = [&scratch](const Product& product) { run(product, scratch); }};
}

}  // namespace muonbench::cpu
