#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "muonbench/spec/newton_schulz.hpp"

// The reference's own account of what a right kernel does: every matrix that it stores, in order.
// The checks compare our kernels with it, and the rounding models run it.

namespace muonbench::reference {

enum class Slot : std::uint8_t { input, x, r, z, q, w };
inline constexpr std::size_t slot_count = 6;

struct Instruction {
  Slot out{};
  Slot left{};
  std::optional<Slot> right{};  ///< empty for a cast: out = alpha * left + diagonal * I
  double alpha = 1;
  std::optional<Slot> add{};
  double beta = 0;
  double diagonal = 0;
  bool symmetric = false;
  Index depth = 0;    ///< the length of the fp32 sums behind the result; 0 for a plain cast
  bool tf32 = false;  ///< those sums are of operands cut to 11 bits

  /// The right operand is transposed exactly when both operands are X.
  [[nodiscard]] bool is_gram() const { return left == Slot::x && right == Slot::x; }
};

struct Program {
  Index side = 0;
  Index length = 0;
  Storage storage = Storage::fp32;
  std::vector<Instruction> instructions;  ///< the input is the exact X, and the result is `x`
};

/// `schatten4` forms its product from X times `prescale`, which matters where fp16 underflows.
Program program_for(const NewtonSchulzSpec& spec, double prescale = 1);

/// The usual count: three full products a step on the wide orientation, two when c = 0.
double textbook_flops(const NewtonSchulzSpec& spec);
/// The operations of the spec's own variant, where no product makes use of symmetry.
double full_product_flops(const NewtonSchulzSpec& spec);

/// The values of a program's slots while it runs.
template <class Value>
class Slots {
 public:
  Value& operator[](Slot slot) { return values_.at(static_cast<std::size_t>(slot)); }

 private:
  std::array<Value, slot_count> values_{};
};

}  // namespace muonbench::reference
