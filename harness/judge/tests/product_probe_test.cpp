#include "harness/judge/product_probe.hpp"

#include <boost/test/unit_test.hpp>

#include "harness/subjects/plain_work.hpp"
#include "harness/tests/support.hpp"
#include "reference/random.hpp"
#include "reference/rounding.hpp"

namespace muonbench::testing {
namespace {

using reference::Rounding;

/// A matrix unit in software. It shares no arithmetic with the probe or with the emulation.
struct MatrixUnit {
  reference::Cut operands{};
  reference::Cut sums{};
  Index block = 1;
  Index lanes = 1;  ///< accumulators that take the blocks in turn
  int pieces = 1;   ///< that each operand is split into, each with the operands' bits
  reference::Cut results{};
  double least_operand = 0;
  reference::Random random{1};

  double cut(double x, reference::Cut to) {
    if (x == 0) return 0;
    const double unit = std::ldexp(1, std::ilogb(x) - to.bits);
    if (to.rounding == Rounding::other)
      return unit * std::floor(x / unit + random.below(64) / 64.0);
    return unit * (to.rounding == Rounding::nearest ? std::rint(x / unit) : std::trunc(x / unit));
  }
  double operand(double x) {
    double kept = 0;
    for (int i = 0; i < pieces && std::fabs(x) >= least_operand; ++i)
      kept += cut(x - kept, operands);
    return kept;
  }
  // Only the diagonal is read.
  std::vector<float> operator()(const Shape& shape, const std::vector<float>& left,
                                const std::vector<float>& right) {
    std::vector<float> out(shape.rows * shape.rows);
    for (Index row = 0; row < shape.rows; ++row) {
      std::vector<double> partial(lanes);
      for (Index k = 0, at = row * shape.cols; k < shape.cols; ++k, ++at) {
        double& sum = partial[k / block % lanes];
        if (left[at] != 0) sum += operand(left[at]) * operand(right[at]);
        if ((k + 1) % block == 0) sum = cut(sum, sums);
      }
      double total = 0;
      for (const double sum : partial) total = cut(total + sum, sums);
      out[row * shape.rows + row] = static_cast<float>(cut(total, results));
    }
    return out;
  }
};

std::string habits_of(Precision dtype, const MatrixUnit& unit) {
  return coarseness_text(dtype, probe_products(dtype, unit));
}

BOOST_AUTO_TEST_SUITE(product_probe)

BOOST_AUTO_TEST_CASE(it_finds_each_cut_in_any_order_of_summing) {
  for (const Rounding rounding : {Rounding::nearest, Rounding::truncated}) {
    for (const auto& [operands, sums] : {std::pair{23, 23}, {10, 23}, {7, 23}, {23, 10}, {10, 7}}) {
      for (const auto& [block, lanes] : {std::pair{1, 1}, {4, 1}, {16, 1}, {32, 4}}) {
        BOOST_TEST_INFO_SCOPE(operands << " " << sums << " " << block << " " << lanes);
        const auto found = probe_products(
            Precision::fp32, MatrixUnit{{operands, rounding}, {sums, rounding}, block, lanes});
        BOOST_TEST(found.operands.bits == operands);
        BOOST_TEST(found.sums.bits == sums);
        BOOST_TEST(found.sum_block == block);
        BOOST_TEST((found.sums.rounding == rounding));
        BOOST_TEST((operands == 23 || found.operands.rounding == rounding));
      }
    }
  }
}

BOOST_AUTO_TEST_CASE(it_names_only_what_verdicts_do_not_allow_for) {
  constexpr reference::Cut tf32{10, Rounding::truncated};
  BOOST_TEST(habits_of(Precision::fp32, {.lanes = 8}) == "");
  BOOST_TEST(habits_of(Precision::tf32, {tf32, {23, Rounding::truncated}, 8}) == "");
  BOOST_TEST(habits_of(Precision::fp32, {tf32}) == "truncates fp32 operands to 10 bits");
  BOOST_TEST(habits_of(Precision::fp32, {{10, Rounding::other}}) ==
             "cuts fp32 operands to 10 bits");
  BOOST_TEST(habits_of(Precision::fp32, {.operands = {7, Rounding::truncated}, .pieces = 2}) ==
             "truncates fp32 operands to 15 bits");
  BOOST_TEST(habits_of(Precision::fp16, {.sums = {10}, .block = 8, .results = {10}}) ==
             "rounds fp16 sums to 10 bits, in a 16-bit accumulator");
  BOOST_TEST(habits_of(Precision::bf16, {.results = {7, Rounding::truncated}}) ==
             "truncates bf16 results to 7 bits");
  BOOST_TEST(habits_of(Precision::fp16, {.results = {10}, .least_operand = 0x1p-14}) ==
             "takes subnormal fp16 operands for zero");
  BOOST_CHECK_THROW(habits_of(Precision::fp32, {.least_operand = 2}), std::runtime_error);
}

BOOST_AUTO_TEST_CASE(our_own_devices_round_as_verdicts_assume) {
  for (Device* device : test_devices()) {
    const reference::DeviceArithmetic all = PlainWork(*device).arithmetic();
    BOOST_TEST(all.size() == 4U);
    for (const auto& [dtype, found] : all) {
      BOOST_TEST_MESSAGE(device->info().kind << ": " << arithmetic_text(dtype, found));
      BOOST_TEST(coarseness_text(dtype, found) == "");
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace muonbench::testing
