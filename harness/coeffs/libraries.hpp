#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "harness/coeffs/sample.hpp"
#include "kernels/support/names.hpp"

// What training libraries can take, and the Python that gives it to them.

namespace muonbench::coeffs {

enum class Library : std::uint8_t { torch, optax, nvidia, python };

inline constexpr auto library_names = std::to_array<Named<Library>>({{"torch", Library::torch},
                                                                     {"optax", Library::optax},
                                                                     {"nvidia", Library::nvidia},
                                                                     {"python", Library::python}});

/// 1 for the normalisations that take no factor.
double norm_factor_of(const Normalisation& rule);
bool repeats_one_triple(const Schedule& schedule);

/// Why the library cannot compute this, and the way out; or nothing.
std::string why_not_in(Library library, const NewtonSchulzSpec& spec);

/// For the user: where the library rounds otherwise than a study assumes.
std::vector<std::string> rounding_differences(Library library, const std::vector<Precision>& dtypes,
                                              Arithmetic arithmetic);

/// What a set needs where the user chose nothing: the norm that it was made for, and a factor that
/// gives it a margin if it has none.
Normalisation normalisation_for(const CoefficientSet& set, const Schedule& schedule);

/// Code that makes the library's optimizer. Throws InputError if `why_not_in` has a reason.
std::string code_for(Library library, const NewtonSchulzSpec& spec);

}  // namespace muonbench::coeffs
