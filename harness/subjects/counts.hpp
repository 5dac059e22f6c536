#pragma once

#include <array>
#include <optional>

#include "kernels/support/names.hpp"
#include "muonbench/spec/shape.hpp"

namespace muonbench {

/// What a step of a Python optimizer costs, in figures that need no clock. Each is the most that
/// one rank had in any step but the first, and is empty where the array library cannot give it.
struct Counts {
  using Count = std::optional<Index>;

  Count state_bytes{}, peak_bytes{}, launches{}, collectives{}, bytes_sent{};
  bool operator==(const Counts&) const = default;
};

inline constexpr auto count_names =
    std::to_array<Named<Counts::Count Counts::*>>({{"state_bytes", &Counts::state_bytes},
                                                   {"peak_bytes", &Counts::peak_bytes},
                                                   {"launches", &Counts::launches},
                                                   {"collectives", &Counts::collectives},
                                                   {"bytes_sent", &Counts::bytes_sent}});

}  // namespace muonbench
