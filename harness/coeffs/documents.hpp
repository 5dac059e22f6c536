#pragma once

#include <string>

#include "harness/coeffs/fit.hpp"
#include "harness/coeffs/profile.hpp"

// The lab's findings as JSON. docs/coefficient-sets.md and docs/choosing-coefficients.md list the
// fields.

namespace muonbench::coeffs {

/// What every document says of the run that made it.
struct Origin {
  std::vector<std::string> command;
  DeviceInfo device;
};

std::string list_document(const Origin& origin, const std::vector<Profile>& profiles);
std::string profile_document(const Origin& origin, const Profile& profile);
std::string design_document(const Origin& origin, const Design& design, const Profile& profile);
std::string ranking_document(const Origin& origin, const Ranking& ranking, const Sample& sample);
std::string fit_document(const Origin& origin, const Fit& fit, const Sample& sample);

}  // namespace muonbench::coeffs
