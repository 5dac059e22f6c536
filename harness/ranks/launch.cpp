#include "harness/ranks/launch.hpp"

#include <array>
#include <cstdlib>
#include <utility>

#include "kernels/support/text.hpp"

namespace muonbench {

Launch Launch::from_environment() {
  // Open MPI's mpirun; MPICH's and Intel's, or srun with PMI-2; srun with PMIx.
  constexpr std::array variables{std::pair{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                 std::pair{"PMI_RANK", "PMI_SIZE"},
                                 std::pair{"PMIX_RANK", "SLURM_STEP_NUM_TASKS"}};
  const auto number = [](const char* name) {
    const char* text = std::getenv(name);
    return to_integer(text == nullptr ? "" : text);
  };
  for (const auto& [rank_variable, count_variable] : variables) {
    const auto rank = number(rank_variable);
    const auto ranks = number(count_variable);
    if (rank && ranks) return {static_cast<int>(*rank), static_cast<int>(*ranks), true};
  }
  return {};
}

}  // namespace muonbench
