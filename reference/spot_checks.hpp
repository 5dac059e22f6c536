#pragma once

#include "reference/matrix.hpp"

// Checks of a result that cost only products of matrices with random vectors (Freivalds, 1977).
// For a vector x of independent entries with variance 1, |Ex| is about the Frobenius norm of E. So
// they see any error E above the rounding of fp64, whatever its pattern. They run on the host.

namespace muonbench::reference {

bool is_product(const Matrix& out, const Matrix& left, const Matrix& right, Transposed which);
bool are_eigenpairs(const Eigenpairs& pairs, const Matrix& symmetric);
bool is_decomposition(const Svd& svd, const Matrix& wide);

/// About |M M^T - I|, in the Frobenius norm.
double distance_from_orthonormal(const Matrix& rows);

}  // namespace muonbench::reference
