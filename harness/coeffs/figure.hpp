#pragma once

#include <string>

#include "harness/coeffs/profile.hpp"
#include "harness/coeffs/ranking.hpp"

namespace muonbench::coeffs {

/// Two panels for each dtype, variant and normalisation: the sets' errors by step count, and each
/// one's response over the sample's singular values. It has no script and no outside reference.
std::string figure_svg(const Ranking& ranking, const Sample& sample);

/// A page with that figure, a caption, the `findings` as they are printed, and the command.
std::string figure_page(const Ranking& ranking, const Sample& sample, const std::string& findings,
                        const std::vector<std::string>& command);

// f over a logarithmic axis, from a decade below the profile's inputs to their top. Each column
// shows all that f takes there, so fast ripples become a band and are never sampled away.

std::string terminal_plot(const Profile& profile);
std::string svg_plot(const Profile& profile);

}  // namespace muonbench::coeffs
