#include "kernels/cuda/sim/tensor_core.hpp"

#include <bit>
#include <cmath>
#include <cstdlib>

#include <boost/test/unit_test.hpp>

#include "harness/inputs/tensor_file.hpp"

namespace muonbench::cuda::sim {
namespace {

float dot(const Card& card, Precision precision, std::span<const float> a, std::span<const float> b,
          float c) {
  std::vector<Factors> varying;
  std::vector<Factor> common;
  for (const float value : a) varying.push_back(factors_of({value}, precision));
  for (const float value : b) common.push_back(factors_of({value}, precision)[0]);
  Sums sums{c};
  accumulate(card, precision, varying, common, sums);
  return sums[0];
}

float sum(const Card& card, const std::vector<float>& terms, float c) {
  return dot(card, Precision::bf16, terms, std::vector<float>(terms.size(), 1), c);
}

const char* captured_path() { return std::getenv("MUONBENCH_TENSOR_CORE_DATA"); }
bool has_captured_data(boost::unit_test::test_unit_id /*test*/) {
  return captured_path() != nullptr;
}

BOOST_AUTO_TEST_SUITE(tensor_cores)

BOOST_AUTO_TEST_CASE(terms_and_sums_are_truncated) {
  // Three quarters of the last place would round up.
  BOOST_TEST(sum(h100, {0x1.8p-24F}, 1) == 1);
  BOOST_TEST(sum(h100, {-0x1p-24F}, 2) == 2 - 0x1p-23F);
  // A quarter of the last place survives two extra bits, and not one.
  const std::vector<float> quarters(4, 0x1p-25F);
  BOOST_TEST(sum(h100, quarters, 1) == 1 + 0x1p-23F);
  BOOST_TEST(sum(a100, quarters, 1) == 1);
}

BOOST_AUTO_TEST_CASE(each_block_is_truncated_on_its_own) {
  std::vector<float> halves(16);
  halves.front() = halves.back() = 0x1p-24F;
  BOOST_TEST(sum(h100, halves, 1) == 1 + 0x1p-23F);
  BOOST_TEST(sum(a100, halves, 1) == 1);
}

BOOST_AUTO_TEST_CASE(the_ends_of_the_range) {
  const auto square = [](float x, int times) {
    const std::vector<float> factors(times, x);
    return dot(h100, Precision::bf16, factors, factors, 0);
  };
  BOOST_TEST(square(0x1.FEp0F, 16) == 16 * 0x1.FEp0F * 0x1.FEp0F);
  BOOST_TEST(square(0x1p-70F, 1) == 0x1p-140F);
  BOOST_TEST(square(0x1p64F, 1) == INFINITY);
  BOOST_TEST(sum(h100, {1, -INFINITY}, 1) == -INFINITY);
  BOOST_TEST(std::isnan(sum(h100, {-INFINITY}, INFINITY)));
  BOOST_TEST(std::isnan(sum(a100, {1, NAN}, 0)));
}

// The file has GPU.dtype.{a,b,c,d} with d = a.b + c, as real cards computed it. It is from Khattak
// and Mikaitis's MATLAB-tensor-core.
BOOST_AUTO_TEST_CASE(every_captured_dot_product_comes_out_bit_for_bit,
                     *boost::unit_test::precondition(has_captured_data)) {
  const TensorFile file(captured_path());
  std::map<std::string, std::vector<float>> tensors;
  for (const TensorEntry& entry : file.entries()) tensors[entry.name] = file.read(entry);
  int equal = 0;
  for (const auto& [gpu, card] :
       {std::pair{"A100", a100}, {"Ada", a100}, {"H100", h100}, {"B200", h100}}) {
    for (const auto& [type, precision] : {std::pair{"bf16", Precision::bf16},
                                          {"fp16", Precision::fp16},
                                          {"tf32", Precision::tf32}}) {
      const std::string name = std::string(gpu) + "." + type + ".";
      const std::span<const float> a = tensors.at(name + "a");
      const std::span<const float> b = tensors.at(name + "b");
      const std::span<const float> c = tensors.at(name + "c");
      const std::span<const float> d = tensors.at(name + "d");
      const std::size_t depth = a.size() / c.size();
      for (std::size_t i = 0; i < c.size(); ++i) {
        const float ours =
            dot(card, precision, a.subspan(i * depth, depth), b.subspan(i * depth, depth), c[i]);
        equal += std::bit_cast<std::uint32_t>(ours) == std::bit_cast<std::uint32_t>(d[i]) ? 1 : 0;
      }
    }
  }
  BOOST_TEST(equal == 24'000);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace muonbench::cuda::sim
