#pragma once

#include <span>
#include <vector>

#include "muonbench/spec/newton_schulz.hpp"
#include "reference/matrix.hpp"

// What the singular values alone say of a result.

namespace muonbench::reference {

/// Descending. They come from the Gram matrix, which is many times cheaper than a decomposition and
/// resolves them to about 1e-8 of the largest.
std::vector<double> singular_values(const Matrix& wide);
/// From below, by power iteration: enough to tell a result that blew up. It is not finite if an
/// entry is not.
double largest_singular_value(std::span<const float> entries, Index rows, Index cols);

/// How many of them stand above the rounding noise of the type that the matrix was stored in.
Index numerical_rank(std::span<const double> values, Index rows, Index cols, Storage source);

/// The distance from 1 of the first `rank` values of f(s), as a root mean square.
double method_error(std::span<const double> values, Index rank);

}  // namespace muonbench::reference
