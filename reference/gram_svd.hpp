#pragma once

#include <optional>

#include "reference/matrix.hpp"

namespace muonbench::reference {

/// The decomposition of a wide M from the eigenpairs of M M^T, in under half the time.
/// Empty where M is too ill-conditioned for that to be accurate.
std::optional<Svd> decompose_through_gram(const Matrix& wide);

}  // namespace muonbench::reference
