#include "reference/program.hpp"

#include <algorithm>

namespace muonbench::reference {
namespace {

using enum Slot;

class Writer {
 public:
  explicit Writer(const NewtonSchulzSpec& spec)
      : spec_(spec), program_{spec.side(), spec.length(), storage_of(spec.precision), {}} {}

  Program write(double prescale) && {
    normalise(prescale);
    switch (spec_.variant) {
      case Variant::standard:
      case Variant::symmetric:
        direct_steps();
        break;
      case Variant::gram:
        gram_steps();
        break;
    }
    return std::move(program_);
  }

 private:
  [[nodiscard]] bool tf32() const { return spec_.precision == Precision::tf32; }
  // `schatten4` leaves the first step's product behind.
  [[nodiscard]] bool needs_gram(std::size_t step) const {
    return step > 0 || spec_.normalisation.norm != Norm::schatten4;
  }

  void cast(const Instruction& instruction) { program_.instructions.push_back(instruction); }

  void product(Instruction instruction) {
    instruction.symmetric = instruction.out != x && spec_.variant != Variant::standard;
    instruction.depth = instruction.is_gram() ? program_.length : program_.side;
    instruction.tf32 = tf32();
    program_.instructions.push_back(instruction);
  }

  void normalise(double prescale) {
    switch (spec_.normalisation.norm) {
      case Norm::frobenius:
      case Norm::none:
        return cast({.out = x, .left = input});
      case Norm::aol:
        return cast({.out = x, .left = input, .depth = program_.length});
      case Norm::schatten4:
        cast({.out = x, .left = input, .alpha = prescale});
        product({.out = r, .left = x, .right = x});
        cast({.out = r,
              .left = r,
              .alpha = 1 / (prescale * prescale),
              .symmetric = spec_.variant != Variant::standard});
        cast({.out = x, .left = input, .depth = program_.length, .tf32 = tf32()});
    }
  }

  void direct_steps() {
    for (std::size_t step = 0; const auto [a, b, c] : spec_.schedule) {
      if (needs_gram(step++)) product({.out = r, .left = x, .right = x});
      if (c != 0) product({.out = z, .left = r, .right = r, .alpha = c, .add = r, .beta = b});
      product({.out = x,
               .left = c != 0 ? z : r,
               .right = x,
               .alpha = c != 0 ? 1 : b,
               .add = x,
               .beta = a});
    }
  }

  void gram_steps() {
    const std::size_t steps = spec_.schedule.size();
    // Before the chosen steps, or else 3, 5, 7... counting from 1, but never before the last.
    const auto starts = [&](std::size_t i) {
      if (i == 0) return true;
      return spec_.restarts ? std::ranges::count(*spec_.restarts, static_cast<int>(i) + 1) > 0
                            : i % 2 == 0 && i + 1 < steps;
    };
    for (std::size_t i = 0; i < steps; ++i) {
      const auto [a, b, c] = spec_.schedule[i];
      const Slot poly = c != 0 ? z : r;
      const double gain = c != 0 ? 1 : b;
      if (starts(i) && needs_gram(i)) product({.out = r, .left = x, .right = x});
      if (c != 0) product({.out = z, .left = r, .right = r, .alpha = c, .add = r, .beta = b});
      if (starts(i)) {
        cast({.out = q, .left = poly, .alpha = gain, .diagonal = a, .symmetric = true});
      } else {
        product({.out = q, .left = q, .right = poly, .alpha = gain, .add = q, .beta = a});
      }
      if (i + 1 == steps || starts(i + 1)) {
        product({.out = x, .left = q, .right = x});
      } else {
        product({.out = w, .left = r, .right = poly, .alpha = gain, .add = r, .beta = a});
        product({.out = r, .left = w, .right = poly, .alpha = gain, .add = w, .beta = a});
      }
    }
  }

  const NewtonSchulzSpec& spec_;
  Program program_;
};

}  // namespace

Program program_for(const NewtonSchulzSpec& spec, double prescale) {
  return Writer(spec).write(prescale);
}

double textbook_flops(const NewtonSchulzSpec& spec) {
  const auto k = static_cast<double>(spec.shape.short_side());
  const auto n = static_cast<double>(spec.shape.long_side());
  double flops = 0;
  for (const Coefficients& step : spec.schedule)
    flops += k * k * (4 * n + (step.c != 0 ? 2 * k : 0));
  return flops * static_cast<double>(spec.shape.batch);
}

double full_product_flops(const NewtonSchulzSpec& spec) {
  const auto side = static_cast<double>(spec.side());
  double flops = 0;
  for (const Instruction& op : program_for(spec).instructions) {
    if (op.right) flops += 2 * side * side * (op.right == Slot::x ? spec.length() : spec.side());
  }
  return flops * static_cast<double>(spec.shape.batch);
}

}  // namespace muonbench::reference
