#include "harness/subjects/torchrun.hpp"

#include <cmath>
#include <cstdlib>

#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

std::vector<std::string> host_command(const PythonProgram& program, const WorkerOptions& options) {
  std::vector<std::string> words = program.command(options.interpreter);
  words.emplace_back("--host");
  return words;
}

}  // namespace

Torchrun Torchrun::from_environment() {
  const auto number = [](const char* name) {
    const char* text = std::getenv(name);
    return static_cast<int>(to_integer(text == nullptr ? "" : text).value_or(0));
  };
  // Other tools set RANK and WORLD_SIZE too, and start only one muonbench.
  if (std::getenv("TORCHELASTIC_RUN_ID") == nullptr) return {};
  return {number("RANK"), number("WORLD_SIZE")};
}

RankHost::RankHost(const WorkerOptions& options)
    : process_(host_command(program_, options), HUGE_VAL) {}

}  // namespace muonbench
