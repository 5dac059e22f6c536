#pragma once

#include "harness/probes/signature.hpp"
#include "harness/run/bench.hpp"
#include "harness/sweep/rank_layout.hpp"
#include "harness/sweep/suite.hpp"

namespace muonbench {

/// What muonbench makes of one --impl: which kernel it is and, for an optimizer class or an optax
/// factory, the flags that describe it, so that its user need not.
struct Description {
  Implementation implementation;
  Request flags;  ///< the user's, and for a class its kernel, its recipe and what --impl-arg fixes
  Signature signature{};
  std::vector<std::string> kernels{};  ///< that it may be; empty if nothing says
  bool is_told_kernel = false;         ///< a flag named it

  // Of a class alone.
  Request defaults{};  ///< from its signature, which a flag, a suite or a probe overrides
  std::set<std::string, std::less<>> mapped{};  ///< the options that reach one of its arguments
  bool takes_table = true;                      ///< of coefficients, and not just one triple
  std::vector<std::pair<std::string, std::string>> notes{};  ///< a topic, and what was found
  bool has_searched_recipes = false;
  std::string matched_recipe{};
  bool has_packed_state = false;  ///< which no model of rounding covers
  bool is_rehearsal = false;      ///< of a pack: its twins are played, and not judged
  std::optional<Implementation> oracle{};
  RankChoice ranks{};
  std::string doubt{};  ///< why it is not taken for the optimizer that its name mentions

  /// Whether the kernel would follow a change of this option.
  [[nodiscard]] bool accepts(std::string_view option, const Job& job) const;
  /// A small case at its own settings. Where the formula is unknown, it is one of SGD.
  [[nodiscard]] Case ordinary_case(Devices& devices) const;
  /// The error that asks for --kernel.
  [[noreturn]] void ask_for_kernel() const;
};

/// Of the --impl `text`. A class may be run, to find its recipe and to try what its name suggests.
Description describe(Request flags, const std::string& text, Bench& bench, Devices& devices,
                     bool wants_formula = true);

/// For a class whose formula is not judged, which takes only the flags `of_any`.
void refuse_flags_of_formulas(const Request& flags, const std::vector<std::string_view>& of_any);

/// A class keeps Muon's state in its parameters' type, so either of those options sets the other.
void tie_state_to_parameters(Request& request);

/// As `sweeps_of`, with what the user's Python says of itself. A function is given only the kernel
/// that it is. The settings of the first class go to every kernel of the run, so that all compute
/// the same. A class of unknown formula has sweeps of its own. The workers that were asked are left
/// in `options`, for the run to use.
std::vector<Sweep> sweeps_for_run(const Suite& suite, const Request& flags, const RankChoice& ranks,
                                  RunOptions& options, Devices& devices);

/// Runs a Muon class at its own defaults as each built-in recipe. The one that it matches, or else
/// the nearest, goes into `description`, with a note that says how the class differs from it.
void adopt_nearest_recipe(Description& description, Bench& bench, Devices& devices);

}  // namespace muonbench
