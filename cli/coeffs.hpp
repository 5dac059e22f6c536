#pragma once

#include <filesystem>

#include "cli/destinations.hpp"
#include "cli/sweep_flags.hpp"
#include "harness/coeffs/design.hpp"
#include "harness/coeffs/libraries.hpp"

// The commands under `coeffs`, and what they have in common.

namespace muonbench::cli {

Command coeffs_list_command();
Command coeffs_show_command();
Command coeffs_design_command();
Command coeffs_rank_command();
Command coeffs_fit_command();

/// `sweep_flags(names)`, under one heading of the help.
std::vector<Flag> flags_as_in_run(std::string_view names);
Flag json_flag();
Flag out_flag();
Flag degree_flag();
coeffs::Degree degree_from(const Arguments& arguments);
Flag emit_flag();
/// The library that `flag` names, if it was given.
std::optional<coeffs::Library> library_from(const Arguments& arguments, const std::string& flag);

/// Every combination of a sweep's sets, steps, dtypes, variants and normalisations, whatever its
/// inputs. Those that a set has no rows for are among them.
std::vector<Case> choices_of(Sweep sweep);
void require_one(std::size_t count, std::string_view flag, std::string_view command);

/// Of --out, --svg, --html and --json. With --emit, standard output is for the code alone.
Destinations coeffs_destinations(const Arguments& arguments,
                                 const std::vector<std::filesystem::path>& inputs = {});

}  // namespace muonbench::cli
