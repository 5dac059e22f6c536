#include "harness/ranks/deal.hpp"

#include "harness/sweep/parts.hpp"
#include "kernels/ranks/balance.hpp"

namespace muonbench {
namespace {

double cost_of(const Case& c) {
  constexpr double least = 1e10;         // timing takes a while however small the work is
  constexpr double element_wise = 1000;  // operations that take as long as one element's memory
  double cost = least;
  for (const Case& part : parts_of(c)) {
    for (const Case& blocks : block_cases(part)) {
      cost += part.orthogonalises()
                  ? matrix_cost(blocks.newton_schulz()) * static_cast<double>(blocks.shape().batch)
                  : element_wise * static_cast<double>(part.shape().elements());
    }
  }
  return cost;
}

}  // namespace

std::vector<Case> share_of(const std::vector<Case>& cases, int index, int count) {
  std::vector<double> costs;
  std::vector<std::size_t> inputs;
  for (const InputSource* last = nullptr; const Case& c : cases) {
    if (std::exchange(last, c.input.get()) != c.input.get()) costs.emplace_back();
    costs.back() += cost_of(c);
    inputs.push_back(costs.size() - 1);
  }
  const std::vector<int> owners = balance(costs, count);
  std::vector<Case> share;
  for (std::size_t i = 0; i < cases.size(); ++i) {
    if (owners[inputs[i]] == index) share.push_back(cases[i]);
  }
  return share;
}

}  // namespace muonbench
