#pragma once

#include <set>

#include "harness/sweep/sweep.hpp"

// The table in probes.toml, which says what each member means.

namespace muonbench {

struct ProbeSweep {
  Request request;
  std::vector<std::string> needs;
  std::string part_of;
};

struct Probe {
  std::string name;
  std::string covers;
  std::string tests;
  std::string only_for;
  bool in_order = false;
  std::vector<ProbeSweep> sweeps{};

  [[nodiscard]] bool is_for_ranks() const { return only_for == "several ranks"; }
};

const std::vector<Probe>& probes();
const Probe& probe_named(std::string_view name);

/// What --probes and --skip ask for.
struct ProbeChoice {
  std::set<std::string> only;     ///< empty is all
  std::set<std::string> skipped;  ///< may also have "formula", for all that need one

  /// From the values of each flag, which are comma lists. Throws InputError.
  static ProbeChoice parse(const std::vector<std::string>& only,
                           const std::vector<std::string>& skipped);
  [[nodiscard]] bool wants(const std::string& probe) const {
    return (only.empty() || only.contains(probe)) && !skipped.contains(probe);
  }
};

}  // namespace muonbench
