#pragma once

#include <span>
#include <vector>

#include "muonbench/spec/newton_schulz.hpp"
#include "reference/matrix.hpp"

namespace muonbench::reference {

/// What G is multiplied by, given its Frobenius or Schatten-4 norm.
double scale_for_norm(const Normalisation& rule, double norm);
/// What a row of G is multiplied by, given the sum of the magnitudes in that row of G G^T.
double scale_for_row(const Normalisation& rule, double row_sum);

struct Normalised {
  std::vector<double> values;  ///< the singular values of X
  bool eps_won = false;        ///< the floor, and not the norm, set the scale
};

/// For every rule but `aol`, which changes the singular vectors.
Normalised normalise(std::span<const double> singular_values, const Normalisation& rule);

/// Applies `aol` to the rows of `g`. Returns whether the floor set the scale of a row.
bool scale_rows(Matrix& g, const Normalisation& rule);

}  // namespace muonbench::reference
