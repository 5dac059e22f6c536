#include <utility>

#include "kernels/newton_schulz/pass.hpp"

namespace muonbench {

// X <- aX + (bA + cA^2)X with A = XX^T. Each sum is fused into its product, so it is rounded once.
void iterate_direct(Pass& pass, bool have_gram) {
  View& x = pass.x;
  const View& gram = pass.gram;
  // A mirrored A is its own transpose, and A A^T is a product that BLAS has a routine for.
  const View gram_again = pass.spec->variant == Variant::standard ? gram : gram.transposed();

  for (const auto [a, b, c] : pass.spec->schedule) {
    if (!std::exchange(have_gram, false)) {
      pass.multiply(Role::gram, {.out = gram, .left = x, .right = x.transposed()});
    }
    if (c == 0) {
      pass.multiply(Role::update,
                    {.out = pass.next, .left = gram, .right = x, .alpha = b, .add = x, .beta = a});
    } else {
      pass.multiply(Role::polynomial, {.out = pass.poly,
                                       .left = gram,
                                       .right = gram_again,
                                       .alpha = c,
                                       .add = gram,
                                       .beta = b});
      pass.multiply(Role::update,
                    {.out = pass.next, .left = pass.poly, .right = x, .add = x, .beta = a});
    }
    std::swap(x, pass.next);
    pass.end_step();
  }
}

}  // namespace muonbench
