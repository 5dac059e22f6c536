#include "harness/judge/product_probe.hpp"

#include <algorithm>
#include <array>
#include <stdexcept>

#include <fmt/core.h>

#include "kernels/support/lists.hpp"
#include "kernels/support/spec_names.hpp"
#include "kernels/support/text.hpp"
#include "reference/rounding.hpp"

namespace muonbench {
namespace {

using reference::Cut;
using reference::Rounding;

constexpr int fp32_bits = 23;

int bits_of(double unit_roundoff) { return -std::ilogb(unit_roundoff) - 1; }
int stored_bits(Precision dtype) {
  return bits_of(reference::format_of(storage_of(dtype)).unit_roundoff);
}

/// Asks a device for dot products of a few terms each, and draws conclusions from their sums.
class ProductProbe {
 public:
  ProductProbe(Precision dtype, const Multiply& multiply) : dtype_(dtype), multiply_(multiply) {}

  [[nodiscard]] reference::ProductArithmetic run() const {
    if (sums_of({{{0, 3, 1}, {300, 2, -4}}}).front() != -5)
      throw std::runtime_error("its matrix product gives a wrong sum of small whole numbers");
    reference::ProductArithmetic found{.sums = accumulator()};
    found.sum_block = sum_block(found.sums.bits);
    found.operands = operands(found.sums.bits >= stored_bits(dtype_));
    found.results = {stored_bits(dtype_)};
    if (found.sums.bits >= found.results.bits + 2) {
      const double unit = std::ldexp(1, -found.results.bits);
      found.results.rounding = rounding_of(
          unit, 1, [](double part) { return std::vector<Dot>(tries, {{0, 1, 1}, {1, part, 1}}); });
    }
    found.flushes_subnormals =
        dtype_ == Precision::fp16 && sums_of({{{0, 0x1p-20, 0x1p10}}}).front() == 0;
    return found;
  }

 private:
  struct Term {
    Index position;
    double left;
    double right;
  };
  using Dot = std::vector<Term>;
  using Positions = std::array<Index, 3>;

  // Libraries keep their matrix units for products that fill some tiles.
  static constexpr Shape shape{1, 128, 512};
  static constexpr Positions far_apart{0, shape.cols / 2, shape.cols - 1};
  // In the middle of its binade, so that its neighbours on both sides are equally far. It and the
  // 28th bit after its first are within fp16's normal range.
  static constexpr int large_exponent = 14;
  static constexpr double large = 0x1.8p14;
  static constexpr int most_bits = 28;
  static constexpr int tries = 16;  ///< so that rounding at random does not pass for a rule

  // Each is an entry on the diagonal of one product.
  [[nodiscard]] std::vector<double> sums_of(const std::vector<Dot>& dots) const {
    std::vector<float> left(shape.elements());
    std::vector<float> right(shape.elements());
    for (Index row = 0; row < std::ssize(dots); ++row) {
      for (const Term& term : dots[row]) {
        left.at(row * shape.cols + term.position) = static_cast<float>(term.left);
        right.at(row * shape.cols + term.position) = static_cast<float>(term.right);
      }
    }
    const std::vector<float> product = multiply_(shape, left, right);
    std::vector<double> sums;
    for (Index row = 0; row < std::ssize(dots); ++row)
      sums.push_back(product.at(row * shape.rows + row));
    return sums;
  }

  // large + small - large, with the small term at each position. In whatever order a device adds
  // them, the small one meets a large one first in at least two of the three.
  static std::vector<Dot> beside_large(double small, const Positions& at = far_apart) {
    std::vector<Dot> dots;
    for (std::size_t i = 0; i < at.size(); ++i)
      dots.push_back(
          {{at[i], small, 1}, {at[(i + 1) % 3], large, 1}, {at[(i + 2) % 3], large, -1}});
    return dots;
  }

  // How many of the tests, from the first, give all the sums that they expect. `test(i)` gives the
  // dots of the ith, counting from 1, and what to expect of them.
  int count_passed(int tests, const auto& test) const {
    std::vector<Dot> all;
    for (int i = 1; i <= tests; ++i) append(all, test(i).first);
    const std::vector<double> sums = sums_of(all);
    auto next = sums.begin();
    for (int i = 1; i <= tests; ++i) {
      const auto [dots, is_expected] = test(i);
      if (!is_expected(std::vector(next, next + std::ssize(dots)))) return i - 1;
      next += std::ssize(dots);
    }
    return tests;
  }

  static auto all_are(double value) {
    return [=](const std::vector<double>& sums) {
      return std::ranges::count(sums, value) == std::ssize(sums);
    };
  }

  // `dots_for(part)` sum to `base` + `part`, where the device has room for whole `unit`s only.
  Rounding rounding_of(double unit, double base, const auto& dots_for) const {
    std::vector<Dot> dots = dots_for(unit / 4);
    const std::size_t count = dots.size();
    append(dots, dots_for(3 * unit / 4));
    const std::vector<double> sums = sums_of(dots);
    bool is_nearest = true;
    bool is_alike = true;
    bool has_dropped = false;
    for (std::size_t i = 0; i < count; ++i) {
      const double low = (sums[i] - base) / unit;
      const double high = (sums[count + i] - base) / unit;
      if (low == 0.25 && high == 0.75) continue;  // in this order nothing was rounded
      is_nearest &= low == 0 && high == 1;
      is_alike &= low == high;
      has_dropped |= high == 0;
    }
    if (is_nearest) return Rounding::nearest;
    return is_alike && has_dropped ? Rounding::truncated : Rounding::other;
  }

  [[nodiscard]] Cut accumulator() const {
    const auto unit = [](int bits) { return std::ldexp(1, large_exponent - bits); };
    const int bits = count_passed(
        most_bits, [&](int i) { return std::pair(beside_large(unit(i)), all_are(unit(i))); });
    if (bits + 2 > most_bits) return {bits};
    return {bits, rounding_of(unit(bits), 0, [](double part) {
              std::vector<Dot> dots;
              for (Index shift = 0; shift < tries; ++shift)
                append(dots,
                       beside_large(part, {shift, far_apart[1] + shift, far_apart[2] - shift}));
              return dots;
            })};
  }

  // Within a block, a term that is too small for the accumulator survives.
  [[nodiscard]] int sum_block(int sum_bits) const {
    if (sum_bits >= most_bits) return 1;
    const double small = std::ldexp(1, large_exponent - sum_bits - 1);
    const int doublings = count_passed(7, [&](int i) {
      return std::pair(beside_large(small, {0, 1, (Index{2} << i) - 1}), all_are(small));
    });
    return doublings == 0 ? 1 : 2 << doublings;
  }

  // x - 1 needs no room in the accumulator, if the 1 is there first: so both orders are tried. A
  // device may also split x into two or three short numbers. That shows only if x has ones
  // throughout, which in turn needs a wide accumulator.
  [[nodiscard]] Cut operands(bool has_wide_sums) const {
    const auto with_last_bit = [&](int bit) {
      const double alternating = bit > 1 ? Cut{bit - 1, Rounding::truncated}(4.0F / 3) : 1;
      return (has_wide_sums ? alternating : 1) + std::ldexp(1, -bit);
    };
    // The factor keeps the difference within fp16's normal range.
    constexpr double factor = 0x1p10;
    const auto minus_one = [](double x) {
      return std::vector<Dot>{{{0, x, factor}, {1, -1, factor}},
                              {{0, -1, factor}, {1, x, factor}},
                              {{0, factor, x}, {1, factor, -1}},
                              {{0, factor, -1}, {1, factor, x}}};
    };
    const int bits = count_passed(stored_bits(dtype_), [&](int bit) {
      const double x = with_last_bit(bit);
      return std::pair(minus_one(x), [exact = factor * (x - 1)](const std::vector<double>& sums) {
        return (sums[0] == exact || sums[1] == exact) && (sums[2] == exact || sums[3] == exact);
      });
    });
    if (bits == stored_bits(dtype_)) return {bits};
    if (bits + 2 > stored_bits(dtype_)) return {bits, Rounding::other};
    const double x = with_last_bit(bits);
    const std::size_t order = sums_of(minus_one(x)).front() == factor * (x - 1) ? 0 : 1;
    return {bits, rounding_of(factor * std::ldexp(1, -bits), factor * (x - 1), [&](double part) {
              return std::vector<Dot>(tries, minus_one(x + part / factor)[order]);
            })};
  }

  Precision dtype_;
  const Multiply& multiply_;
};

std::string cut_text(const Cut& cut) {
  constexpr std::array manners{", rounded to nearest", ", truncated", ", rounded in another way"};
  return fmt::format("{} bits{}", cut.bits, manners.at(static_cast<std::size_t>(cut.rounding)));
}

// fp16 has 10 bits after the leading one, and bf16 has 7.
bool has_16_bits(const Cut& sums) { return sums.bits == 10 || sums.bits == 7; }

}  // namespace

reference::ProductArithmetic probe_products(Precision dtype, const Multiply& multiply) {
  return ProductProbe(dtype, multiply).run();
}

std::string arithmetic_text(Precision dtype, const reference::ProductArithmetic& found) {
  std::string text = found.operands.bits == stored_bits(dtype)
                         ? fmt::format("operands keep all {} bits", found.operands.bits)
                         : "operands keep " + cut_text(found.operands);
  if (found.flushes_subnormals) text += ", and subnormal ones become zero";
  text += "; sums keep " + cut_text(found.sums);
  if (has_16_bits(found.sums)) text += " (a 16-bit accumulator)";
  if (found.results.rounding != Rounding::nearest)
    text += "; results keep " + cut_text(found.results);
  return text;
}

std::string coarseness_text(Precision dtype, const reference::ProductArithmetic& found) {
  const std::string name = name_of(precision_names, dtype);
  const auto cuts = [&](const char* what, const Cut& cut) {
    constexpr std::array verbs{"rounds", "truncates", "cuts"};
    return fmt::format("{} {} {} to {} bits", verbs.at(static_cast<std::size_t>(cut.rounding)),
                       name, what, cut.bits);
  };
  std::vector<std::string> habits;
  if (found.operands.bits < bits_of(reference::unit_roundoff(dtype)))
    habits.push_back(cuts("operands", found.operands));
  if (found.flushes_subnormals) habits.emplace_back("takes subnormal fp16 operands for zero");
  if (found.sums.bits < fp32_bits) {
    habits.push_back(cuts("sums", found.sums) +
                     (has_16_bits(found.sums) ? ", in a 16-bit accumulator" : ""));
  }
  if (found.results.rounding == Rounding::truncated)
    habits.push_back(cuts("results", found.results));
  return join(habits, " and ");
}

}  // namespace muonbench
