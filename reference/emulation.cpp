#include "reference/emulation.hpp"

#include <utility>

#include <cblas.h>

#include "reference/random.hpp"
#include "reference/rounding.hpp"

namespace muonbench::reference {
namespace {

using Floats = std::vector<float>;

Floats rounded(Floats values, const Format& format) {
  if (format.unit_roundoff == fp32_format.unit_roundoff) return values;
#pragma omp parallel for if (values.size() > 1U << 14U)
  for (float& value : values) value = static_cast<float>(format.round(value));
  return values;
}

// out = alpha * (the sum of `count` of the product's terms, from the `first`) + beta * out.
void add_terms(const Instruction& op, int rows, const Floats& left, const Floats& right, int first,
               int count, double alpha, double beta, Floats& out) {
  const auto depth = static_cast<int>(op.depth);
  const auto cols = static_cast<int>(out.size() / rows);
  cblas_sgemm(CblasRowMajor, CblasNoTrans, op.is_gram() ? CblasTrans : CblasNoTrans, rows, cols,
              count, static_cast<float>(alpha), &left[first], depth,
              &right[static_cast<std::size_t>(first) * (op.is_gram() ? 1 : cols)],
              op.is_gram() ? depth : cols, static_cast<float>(beta), out.data(), cols);
}

void cut_each(Floats& values, const Cut& cut) {
#pragma omp parallel for if (values.size() > 1U << 14U)
  for (float& value : values) value = cut(value);
}

// Tensor cores may truncate their operands, so that the errors all line up. One seed in four does
// so.
Floats truncated_to_tf32(Floats values) {
  cut_each(values, {10, Rounding::truncated});
  return values;
}

void multiply_as(const ProductArithmetic& device, const Instruction& op, int rows, Floats left,
                 Floats right, Floats& out) {
  for (Floats* operand : {&left, &right}) {
    cut_each(*operand, device.operands);
    if (device.flushes_subnormals)
      std::ranges::replace_if(*operand, [](float x) { return std::fabs(x) < 0x1p-14F; }, 0.0F);
  }
  const auto depth = static_cast<int>(op.depth);
  const int block = device.sums.bits < Cut{}.bits ? device.sum_block : depth;
  Floats sums(out.size());
  for (int first = 0; first < depth; first += block) {
    add_terms(op, rows, left, right, first, std::min(block, depth - first), 1, 1, sums);
    cut_each(sums, device.sums);
  }
  for (std::size_t i = 0; i < out.size(); ++i)
    out[i] = static_cast<float>(op.alpha * sums[i] + op.beta * out[i]);
  cut_each(out, device.results);
}

Floats run_product(const Program& program, const Instruction& op, const RoundingStyle& style,
                   const Floats& left, const Floats& right, Floats out) {
  const auto k = static_cast<int>(program.side);
  out.resize(k * (op.out == Slot::x ? program.length : program.side));
  if (style.products != nullptr)
    multiply_as(*style.products, op, k, left, right, out);
  else
    add_terms(op, k, left, right, 0, static_cast<int>(op.depth), op.alpha, op.beta, out);
  for (Index row = 0; op.symmetric && row < k; ++row) {
    for (Index col = 0; col < row; ++col) out[col * k + row] = out[row * k + col];
  }
  return out;
}

Floats run_cast(const Program& program, const Instruction& op, Floats values) {
  for (float& value : values) value *= static_cast<float>(op.alpha);
  for (Index i = 0; op.diagonal != 0 && i < program.side; ++i)
    values[i * program.side + i] += static_cast<float>(op.diagonal);
  return values;
}

// BLAS sums in blocks, and a GPU's thread in one chain. That matters on the diagonal of XX^T, whose
// terms are all positive, so that its partial sums are much larger than those of other entries.
void sum_diagonal_in_one_chain(const Program& program, const Floats& x, Floats& gram) {
  for (Index row = 0; row < program.side; ++row) {
    float sum = 0;
    for (const float entry : std::span(x).subspan(row * program.length, program.length))
      sum += entry * entry;
    gram[row * program.side + row] = sum;
  }
}

Floats run_unfused(const Program& program, Instruction op, Slots<Floats>& slots,
                   const Format& storage, const RoundingStyle& style) {
  const bool scales_last = style.scales_last;
  const auto scaled = [&](Floats values, double factor) {
    return rounded(run_cast(program, {.alpha = factor}, std::move(values)), storage);
  };
  const double alpha = std::exchange(op.alpha, 1);
  const Floats left = scaled(slots[op.left], scales_last ? 1 : alpha);
  Floats sum = scaled(slots[op.add.value_or(op.left)], std::exchange(op.beta, 0));
  Floats product = rounded(
      run_product(program, op, style, left, slots[op.right.value_or(op.left)], {}), storage);
  if (scales_last) product = scaled(std::move(product), alpha);
  std::ranges::transform(sum, product, sum.begin(), std::plus{});
  return sum;
}

Format coarser(Format format, int times) {
  format.unit_roundoff *= times;
  return format;
}

}  // namespace

Matrix emulate(const ExactResult& exact, int seed, RoundingStyle style) {
  const Program& program = exact.program;
  Matrix x = exact.basis->with_values(exact.normalised);
  const bool flipped = program.side != x.rows;
  if (flipped) x = x.transposed();
  const Format storage = coarser(format_of(program.storage), style.coarseness);
  Random random(seed);
  Slots<Floats> slots;
  const double norm_error = style.unfused ? 0.42 * storage.unit_roundoff * random.centred() : 0;
  for (const double value : x.values) {
    slots[Slot::input].push_back(static_cast<float>(
        value * (1 + norm_error +
                 (style.unfused ? 0.42 : 0.3) * storage.unit_roundoff * random.centred())));
  }
  for (const Instruction& op : program.instructions) {
    Floats out;
    if (!op.right) {
      out = run_cast(program, op, slots[op.left]);
    } else if (style.unfused && op.add) {
      out = run_unfused(program, op, slots, storage, style);
    } else {
      const auto operand = [&](Slot slot) {
        if (op.tf32 && seed % 4 == 3) return truncated_to_tf32(slots[slot]);
        return rounded(slots[slot], op.tf32 ? coarser(tf32_format, style.coarseness) : fp32_format);
      };
      out = run_product(program, op, style, operand(op.left), operand(*op.right),
                        op.add ? slots[*op.add] : Floats{});
      if (op.is_gram() && seed % 2 == 1) sum_diagonal_in_one_chain(program, operand(Slot::x), out);
    }
    slots[op.out] = rounded(std::move(out), storage);
  }
  return Matrix::from(slots[Slot::x], x.rows, x.cols, flipped);
}

}  // namespace muonbench::reference
