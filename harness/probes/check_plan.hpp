#pragma once

#include "harness/probes/description.hpp"
#include "harness/probes/probes.hpp"

namespace muonbench {

/// Requests that differ only in shape. A kernel need not take every shape, but it must take one.
struct ShapeGroup {
  std::vector<Request> requests;
  const Probe* part_of = nullptr;  ///< whose --skip leaves it out
};

/// A line of `check`'s output.
struct ProbePlan {
  const Probe* probe = nullptr;
  bool is_twin = false;  ///< it has scenarios, and no groups
  std::vector<ShapeGroup> groups{};
  std::vector<std::string> left_out{};  ///< why each sweep that does not apply is left out
};

struct KernelPlan {
  Description description;
  std::string kernel;  ///< empty if the formula is unknown
  std::vector<ProbePlan> probes{};
};

KernelPlan plan_kernel(const Description& description, const std::string& kernel,
                       const ProbeChoice& choice);
/// The chosen probes, for each kernel that the flags name or that their --impl seems to be.
std::vector<KernelPlan> plan_check(const Request& flags, const ProbeChoice& choice,
                                   const std::optional<std::string>& oracle,
                                   const RankChoice& ranks, Bench& bench, Devices& devices);
/// Of all the requests in them.
std::vector<Sweep> sweeps_in(const std::vector<KernelPlan>& plans);

}  // namespace muonbench
