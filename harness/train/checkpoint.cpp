#include "harness/train/checkpoint.hpp"

#include "kernels/support/errors.hpp"
#include "kernels/support/text.hpp"
#include "muonbench/state_file.hpp"

namespace muonbench::train {

void save_checkpoint(const std::filesystem::path& path, Checkpoint checkpoint) {
  auto& notes = checkpoint.state.notes;
  notes["seed"] = std::to_string(checkpoint.seed);
  notes["lr"] = number_text(checkpoint.rates.lr);
  if (checkpoint.rates.fallback_lr)
    notes["fallback_lr"] = number_text(*checkpoint.rates.fallback_lr);
  save_state(path, checkpoint.state);
}

Checkpoint load_checkpoint(const std::filesystem::path& path) {
  OptimizerState state = load_state(path);
  const auto seed = to_integer(state.notes["seed"]);
  const auto lr = to_number(state.notes["lr"]);
  const auto fallback_lr = to_number(state.notes["fallback_lr"]);
  const auto lacks_values = [](const ParameterState& p) { return p.values.empty(); };
  if (!seed || !lr || std::ranges::any_of(state.parameters, lacks_values)) {
    throw InputError("{}: this state is not from train: it lacks the parameters, seed or rate",
                     path.string());
  }
  return {std::move(state), {*lr, fallback_lr}, static_cast<std::uint64_t>(*seed)};
}

}  // namespace muonbench::train
