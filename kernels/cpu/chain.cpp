#include <exception>

#include "kernels/cpu/operations.hpp"
#include "kernels/cpu/triangle.hpp"

// A recurrence on the CPU. Seeing all of its operations at once saves two things: the threads need
// not wait for each other after each one, and its square matrices can stay in packed form.

namespace muonbench::cpu {
namespace {

template <class T>
T* moved(T* values, Index count) {
  return values == nullptr ? nullptr : values + count;
}

// The same operation on some of its matrices.
Reduction part_of(Reduction reduction, Index first, Index count) {
  reduction.in = reduction.in.matrices(first, count);
  reduction.scale = moved(reduction.scale, first * reduction.scales_per_matrix());
  reduction.prescale = moved(reduction.prescale, first);
  reduction.gram_scale = moved(reduction.gram_scale, first);
  reduction.squares = moved(reduction.squares, first * reduction.squares_per_matrix);
  reduction.total = moved(reduction.total, first);
  return reduction;
}

Conversion part_of(Conversion conversion, Index first, Index count) {
  conversion.out = conversion.out.matrices(first, count);
  conversion.in = conversion.in.matrices(first, count);
  conversion.scale = moved(conversion.scale, first * conversion.scales_per_matrix());
  return conversion;
}

/// A reduction has no result that is a matrix.
View result_of(const Operation& operation) {
  if (const auto* product = std::get_if<Product>(&operation)) return product->out;
  const auto* conversion = std::get_if<Conversion>(&operation);
  return conversion != nullptr ? conversion->out : View{};
}

bool reads(const Operation& operation, const void* matrix) {
  if (const auto* p = std::get_if<Product>(&operation))
    return p->left.data == matrix || p->right.data == matrix || p->add.data == matrix;
  const auto* conversion = std::get_if<Conversion>(&operation);
  return matrix ==
         (conversion != nullptr ? conversion->in : std::get<Reduction>(operation).in).data;
}

class Chain {
 public:
  Chain(std::span<const Operation> operations, const ProductTable& products)
      : operations_(operations), products_(&products) {}

  /// Runs every operation on some of the matrices.
  void run(Index first, Index count, Scratch& scratch) const {
    for (std::size_t i = 0; i < operations_.size(); ++i) {
      if (const auto* product = std::get_if<Product>(&operations_[i])) {
        const Product whole = product->with_stored_output();
        const Product part = whole.matrices(first, count);
        const ProductImplementation& implementation = implementation_for(*products_, part);
        if (implementation.name != Products::triangle) {
          implementation.run(part);
          continue;
        }
        const auto is_packed = [&](const View& view) { return form_read(i, view) != nullptr; };
        multiply_by_triangle(part,
                             {is_packed(whole.left), is_packed(whole.right), is_packed(whole.add),
                              form_written(i) != nullptr},
                             scratch);
      } else if (const auto* conversion = std::get_if<Conversion>(&operations_[i])) {
        const Conversion part = part_of(*conversion, first, count);
        const Form form = form_written(i);
        form != nullptr ? shift_packed(part, *form) : convert(part);
      } else {
        reduce(part_of(std::get<Reduction>(operations_[i]), first, count), scratch);
      }
    }
  }

 private:
  /// The kernel whose packed form a matrix is stored in, or null for the plain form.
  using Form = const MicroKernel*;

  [[nodiscard]] Form form_taken_by(const Product& product, Index side) const {
    const bool is_ours = implementation_for(*products_, product).name == Products::triangle;
    return is_ours ? kernel_for_packed(product, side) : nullptr;
  }

  [[nodiscard]] Form form_read(std::size_t reader, const View& operand) const {
    for (std::size_t i = reader; operand && i-- > 0;) {
      if (result_of(operations_[i]).data == operand.data) return form_written(i);
    }
    return nullptr;
  }

  [[nodiscard]] Form form_written(std::size_t writer) const {
    if (const auto* conversion = std::get_if<Conversion>(&operations_[writer]))
      return form_read(writer, conversion->in);
    const auto& product = std::get<Product>(operations_[writer]);
    const Form form = product.symmetric ? form_taken_by(product, product.out.rows) : nullptr;
    return form != nullptr && all_readers_take(form, writer) ? form : nullptr;
  }

  /// Whether the chain reads that operation's result, and each reader takes it in that form.
  [[nodiscard]] bool all_readers_take(Form form, std::size_t writer) const {
    const View result = result_of(operations_[writer]);
    bool is_read = false;
    for (std::size_t i = writer + 1; i < operations_.size(); ++i) {
      const Operation& operation = operations_[i];
      if (reads(operation, result.data)) {
        const auto* product = std::get_if<Product>(&operation);
        const auto* shift = std::get_if<Conversion>(&operation);
        is_read = product != nullptr
                      ? form_taken_by(*product, result.rows) == form
                      : shift != nullptr && shift->scale == nullptr && all_readers_take(form, i);
        if (!is_read) return false;
      }
      if (result_of(operation).data == result.data) break;
    }
    return is_read;
  }

  std::span<const Operation> operations_;
  const ProductTable* products_;
};

}  // namespace

// Each thread takes its own matrices through the whole chain, so that they stay in its cache. The
// matrices that are left over share the threads.
void run_chain(std::span<const Operation> operations, const ProductTable& products,
               Scratch& scratch) {
  const Chain chain(operations, products);
  const int threads = omp_get_max_threads();
  const Index batch = result_of(operations.back()).batch;
  const Index each = batch / threads;
  if (each > 0) {
    scratch.make_room_for(threads);
    std::exception_ptr failure;
#pragma omp parallel for schedule(static)
    for (int share = 0; share < threads; ++share) {
      try {
        chain.run(share * each, each, scratch);
      } catch (...) {
#pragma omp critical(muonbench_chain)
        failure = std::current_exception();
      }
    }
    if (failure) std::rethrow_exception(failure);
  }
  if (each * threads < batch) chain.run(each * threads, batch - each * threads, scratch);
}

}  // namespace muonbench::cpu
