#include "harness/judge/checking_device.hpp"

#include <fmt/core.h>
#include <omp.h>

#include "harness/judge/scaling_check.hpp"
#include "harness/support/parallel_map.hpp"
#include "kernels/buffer.hpp"

namespace muonbench {
namespace {

using reference::Instruction;
using reference::Slot;

const char* formula(Role role) {
  switch (role) {
    case Role::gram:
      return "XX^T";
    case Role::polynomial:
      return "bA + cA^2";
    case Role::commuting:
      return "a product of Gram polynomials";
    case Role::update:
      break;
  }
  return "the update of X";
}

std::string terms(const Instruction& op) {
  if (!op.right) return fmt::format("{} M + {} I", op.alpha, op.diagonal);
  return fmt::format("{}{} AB + {} C", op.symmetric ? "symmetric " : "", op.alpha, op.beta);
}

// The operations that carry coefficients. Plain casts depend on padding, and are only checked.
std::vector<Instruction> expected_operations(const NewtonSchulzSpec& spec) {
  std::vector<Instruction> operations = reference::program_for(spec).instructions;
  std::erase_if(operations, [](const Instruction& op) { return !op.right && op.diagonal == 0; });
  if (spec.normalisation.norm == Norm::aol)
    operations.insert(operations.begin(), {.right = Slot::x, .symmetric = true});
  return operations;
}

}  // namespace

CheckingDevice::CheckingDevice(Device* inner, const NewtonSchulzSpec& spec, std::uint64_t seed)
    : ForwardingDevice(inner),
      spec_(spec),
      expected_(expected_operations(spec)),
      random_(seed),
      product_checks_(omp_get_max_threads()) {}

void CheckingDevice::multiply(const Product& product) {
  const Product stored = product.with_stored_output();
  inner().fill(stored.out.data, poison_byte, stored.out.span_bytes());
  const bool finds_norm = product.fused_norm && product.role == Role::gram;
  const Reduction norm{
      .in = product.left.stored(), .rule = spec_.normalisation, .scale = product.fused_norm.scale};
  if (finds_norm) poison_scales(norm);
  inner().multiply(product);

  if (finds_norm) {
    check_each(norm.in.batch, "the norm",
               [&](Index matrix) { return check_reduction(inner(), norm, matrix); });
  }
  const bool normalising = position_ == 0 && spec_.normalisation.norm == Norm::aol;
  const std::string name = fmt::format("operation {} of {} ({})", position_ + 1, expected_.size(),
                                       formula(product.role));
  const Precision precision = normalising ? Precision::fp32 : spec_.precision;
  check_each(stored.out.batch, name, [&, seed = random_.bits()](Index matrix) {
    return product_checks_[omp_get_thread_num()](inner(), stored, matrix, precision, seed + matrix);
  });
  expect({.right = Slot::x,
          .alpha = product.alpha,
          .beta = product.add ? product.beta : 0,
          .symmetric = product.symmetric},
         stored.out.batch, name);
}

void CheckingDevice::poison_scales(const Reduction& reduction) {
  inner().fill(reduction.scale, poison_byte,
               reduction.in.batch * reduction.scales_per_matrix() * Index{sizeof(double)});
}

void CheckingDevice::reduce(const Reduction& reduction) {
  poison_scales(reduction);
  inner().reduce(reduction);

  // A reduction of another kind only finds a prescale, whose value cancels.
  const bool is_the_norm = reduction.rule.norm == spec_.normalisation.norm;
  if (is_the_norm && reduction.rule != spec_.normalisation && finding_.empty()) {
    finding_ = "the normalisation ran with another eps or factor than was asked for";
  }
  check_each(reduction.in.batch, "the norm",
             [&](Index matrix) { return check_reduction(inner(), reduction, matrix); });
}

void CheckingDevice::convert(const Conversion& conversion) {
  inner().fill(conversion.out.data, poison_byte, conversion.out.span_bytes());
  inner().convert(conversion);

  const std::string name = conversion.diagonal != 0 ? "Z + aI" : "a scale and cast";
  check_each(conversion.out.batch, name,
             [&](Index matrix) { return check_conversion(inner(), conversion, matrix); });
  if (conversion.diagonal != 0)
    expect({.alpha = conversion.alpha, .diagonal = conversion.diagonal}, conversion.out.batch,
           name);
}

void CheckingDevice::expect(const Instruction& actual, Index matrices, const std::string& name) {
  if (!finding_.empty()) return;
  if (expected_.empty() || matrices_done_ >= spec_.shape.batch) {
    finding_ = "more products ran than the schedule has";
  } else if (terms(actual) != terms(expected_[position_])) {
    finding_ = fmt::format("{} is {} where the schedule has {}", name, terms(actual),
                           terms(expected_[position_]));
  } else if (++position_ == expected_.size()) {
    position_ = 0;
    matrices_done_ += matrices;
  }
}

void CheckingDevice::check_each(Index matrices, const std::string& name,
                                const std::function<std::string(Index)>& check) {
  if (!finding_.empty()) return;
  // Small matrices give the threads too little to share. A GPU's stream serves one thread.
  constexpr Index small = 1 << 18;
  const bool a_thread_each =
      info().is_host && matrices > 1 && spec_.shape.matrix_elements() <= small;
  for (const std::string& wrong : parallel_map(matrices, a_thread_each, check)) {
    if (finding_.empty() && !wrong.empty()) finding_ = fmt::format("in {}, {}", name, wrong);
  }
}

std::string CheckingDevice::finding() const {
  if (!finding_.empty() || expected_.empty() || matrices_done_ == spec_.shape.batch)
    return finding_;
  return fmt::format("the run stopped after {} of the schedule's {} operations", position_,
                     expected_.size());
}

}  // namespace muonbench
