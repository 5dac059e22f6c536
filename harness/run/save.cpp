#include "harness/run/save.hpp"

#include <cctype>

#include "kernels/support/text.hpp"

namespace muonbench {

SavedFiles save_case(const std::filesystem::path& folder, const Case& c, const Input& input,
                     const Outputs& outputs) {
  // The hash keeps names apart that the cutting and the replacing would make equal.
  std::string stem = c.id.substr(0, 160);
  std::ranges::replace_if(
      stem, [](unsigned char x) { return std::isalnum(x) == 0 && x != '_' && x != '.'; }, '-');
  stem = (folder / (stem + "-" + short_hash(c.id))).string();

  const auto [batch, rows, cols] = c.shape();
  std::vector<Index> dims{rows, cols};
  if (batch > 1) dims.insert(dims.begin(), batch);
  SavedFiles saved{stem + ".input.npy", stem + ".output.npy", ""};
  write_npy(saved.input, dims, stretch_of(input.values, 0, c.shape().elements()));
  write_npy(saved.output, dims, outputs.result);
  if (input.gradients.empty()) return saved;

  std::vector<float> grads;
  for (const auto& step : input.gradients) append(grads, stretch_of(step, 0, c.shape().elements()));
  dims.insert(dims.begin(), std::ssize(input.gradients));
  saved.grads = stem + ".grads.npy";
  write_npy(saved.grads, dims, grads);
  return saved;
}

}  // namespace muonbench
