#include <cmath>

#include <boost/test/unit_test.hpp>

#include "reference/matrix_truth.hpp"
#include "reference/optimizers.hpp"
#include "reference/schedule_analysis.hpp"

namespace muonbench::reference {
namespace {

using boost::unit_test::tolerance;

BOOST_AUTO_TEST_SUITE(reference)

BOOST_AUTO_TEST_CASE(rounding_goes_to_the_nearest_and_ties_to_even) {
  BOOST_TEST(bf16_format.round(1 + 0x1p-8) == 1);
  BOOST_TEST(bf16_format.round(1 + 3 * 0x1p-8) == 1 + 0x1p-6);
  BOOST_TEST(fp16_format.round(-65519) == -65504);
  BOOST_TEST(fp16_format.round(65520) == HUGE_VAL);
  BOOST_TEST(fp16_format.round(0x1.8p-24) == 0x1p-23);
  BOOST_TEST(fp16_format.round(0x1p-25) == 0);
  BOOST_TEST(fp32_format.round(0.1) == static_cast<double>(0.1F));
  BOOST_TEST(std::isnan(fp16_format.round(no_value)));
}

BOOST_AUTO_TEST_CASE(measures_of_a_diagonal_result_are_those_worked_by_hand, *tolerance(1e-12)) {
  const std::vector<float> g{4, 0, 0, 0, 3, 0};  // normalised, its singular values are 0.8 and 0.6
  MatrixTruth truth(g, 2, 3, Storage::fp32);
  const ExactResult exact = truth.exact({.shape = {1, 2, 3}, .schedule = {{1.5, -0.5, 0}}});
  BOOST_TEST(exact.values[0] == 0.944);
  BOOST_TEST(exact.values[1] == 0.792);

  const Accuracy a = truth.measure(exact, truth.wide(std::vector<float>{1, 0, 0, 0, 0.5, 0}));
  BOOST_TEST(a.orthogonality_error == 0.75 / std::sqrt(2));
  BOOST_TEST(a.polar_error == 0.5 / std::sqrt(2));
  BOOST_TEST(a.method_error == std::hypot(0.056, 0.208) / std::sqrt(2));
  BOOST_TEST(a.arithmetic_error == std::hypot(0.056, 0.292) / std::hypot(0.944, 0.792));
  BOOST_TEST(a.alignment == 5.5 / 7);
  BOOST_TEST(a.sigma_min == 0.5);
  BOOST_TEST(a.sigma_max == 1.0);
}

BOOST_AUTO_TEST_CASE(the_rank_leaves_out_what_the_files_type_cannot_hold) {
  const std::vector<float> g{1, 0, 0, 0, 1e-3F, 0, 0, 0, 1e-8F};
  BOOST_TEST(MatrixTruth(g, 3, 3, Storage::fp32).rank() == 2);
  BOOST_TEST(MatrixTruth(g, 3, 3, Storage::bf16).rank() == 1);
}

BOOST_AUTO_TEST_CASE(the_cubic_iteration_blows_up_from_the_root_of_five) {
  BOOST_TEST(stability_limit(Schedule(30, {1.5, -0.5, 0})) == std::sqrt(5.0),
             boost::test_tools::tolerance(1e-6));
  BOOST_TEST(stability_limit({}) == HUGE_VAL);
}

BOOST_AUTO_TEST_CASE(five_steps_cost_what_each_variant_should) {
  const auto cost = [](Variant variant) {
    double cubes = 0;
    const NewtonSchulzSpec spec{
        .shape = {1, 1, 4}, .schedule = Schedule(5, {3, -4, 2}), .variant = variant};
    for (const Instruction& op : program_for(spec).instructions) {
      if (op.right)
        cubes += (op.symmetric ? 1 : 2) * static_cast<double>(op.out == Slot::x ? 4 : op.depth);
    }
    return cubes;
  };
  BOOST_TEST(cost(Variant::standard) == 90);
  BOOST_TEST(cost(Variant::symmetric) == 65);
  BOOST_TEST(cost(Variant::gram) == 38);
}

BOOST_AUTO_TEST_CASE(a_first_step_of_each_rule_is_the_one_worked_by_hand, *tolerance(1e-12)) {
  const StepSettings settings({.lr = 0.1,
                               .beta1 = 0.9,
                               .beta2 = 0.99,
                               .eps = 1,
                               .weight_decay = 0.5,
                               .momentum = 0.9,
                               .momentum_form = MomentumForm::sum,
                               .decay = Decay::coupled},
                              1);
  const auto after = [&](UpdateStep step) {
    Element element{{2, 2, 2}, {}};
    step(element, {-3, -3, -3}, settings);
    BOOST_CHECK(element.p.holds(element.p.exact) && element.p.hi - element.p.lo < 1e-5);
    return element.p.exact;
  };
  BOOST_TEST(after(formula_of("adamw").step) == 2 * 0.95 + 0.1 * 3 / (3 + 1));
  BOOST_TEST(after(formula_of("lion").step) == 2 * 0.95 + 0.1);
  BOOST_TEST(after(formula_of("sgd").step) == 2 - 0.1 * (-3 + 0.5 * 2));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace muonbench::reference
