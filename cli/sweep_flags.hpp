#pragma once

#include "cli/command.hpp"
#include "harness/subjects/devices.hpp"
#include "harness/sweep/options.hpp"
#include "harness/sweep/rank_layout.hpp"

// What the commands that take axes and settings have in common.

namespace muonbench::cli {

/// The axes and settings of `run`, or those that reach another command.
std::vector<Flag> sweep_flags(Reach command = run_only);
/// Those of them that `names` lists, with spaces between.
std::vector<Flag> sweep_flags(std::string_view names);
Request request_from(const Arguments& arguments);

/// Each once, with what `--device auto` took.
void tell_notes(std::span<const Sweep> sweeps, const Devices& devices);

/// Those for the process that an --impl runs in.
std::vector<Flag> worker_flags();
WorkerOptions worker_options(const Arguments& arguments);
/// Warns of one that is for none of these. Without an --impl it is refused, since exit 0 would seem
/// to vouch for a kernel that its user forgot to name.
void refuse_idle_worker_flags(const Arguments& arguments, std::span<const Implementation> all);

/// Those that put an optimizer class on several ranks. `launched` is as for RankChoice::parse.
std::vector<Flag> rank_flags();
RankChoice rank_choice(const Arguments& arguments, int launched = 0);

Flag threads_flag();
/// Sets the size of the one thread pool, and warns where OpenBLAS will not use it well.
void set_threads(const Arguments& arguments);

/// Reads every tensor that the cases use, so that a NaN is refused before anything runs.
void require_finite_inputs(const std::vector<Case>& cases);

}  // namespace muonbench::cli
