#include <cctype>

#include <fmt/core.h>

#include "harness/sweep/case.hpp"
#include "harness/sweep/options.hpp"
#include "kernels/support/text.hpp"

namespace muonbench {
namespace {

std::string percent_encoded(std::string_view text) {
  std::string result;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool plain =
        std::isalnum(byte) != 0 || std::string_view("-._~").find(c) != std::string_view::npos;
    result += plain ? std::string(1, c) : fmt::format("%{:02X}", byte);
  }
  return result;
}

std::string shape_part(const Case& c) {
  if (c.input->model) return percent_encoded(c.input->model->name);
  const auto [batch, rows, cols] = c.shape();
  if (batch > 1) return dims_text({batch, rows, cols});
  return rows == 1 && !c.orthogonalises() ? dims_text({cols}) : dims_text({rows, cols});
}

std::string input_part(const InputSource& input) {
  if (!input.file) return input.name();
  const auto tensor = input.tensor();
  return percent_encoded(input.name()) + (tensor ? ":" + percent_encoded(*tensor) : "");
}

std::string id_of(const Case& c, bool include_implementation) {
  std::vector<std::string> parts{std::string(c.kernel_name()), c.device.kind, shape_part(c),
                                 name_of(precision_names, c.dtype)};
  std::map<std::string, std::string> keys = changed_settings(c);
  if (c.orthogonalises()) {
    const NewtonSchulzJob& job = c.recurrence();
    parts.insert(parts.end(), {job.coeffs->id(), std::to_string(job.steps),
                               include_implementation ? name_of(variant_names, job.variant) : "",
                               name_of(all_norms, c.norm())});
    if (include_implementation && job.products)
      keys["products"] = name_of(products_names, job.products);
  }
  parts.push_back(input_part(*c.input));
  if (c.input->model && !c.input->model->digest.empty()) keys["tensors"] = c.input->model->digest;
  if (include_implementation && c.is_parallel()) {
    keys["parallel"] = name_of(parallel_names, c.partition.mode);
    keys["ranks"] = std::to_string(c.partition.ranks);
    if (c.partition.dim != 0) keys["partition_dim"] = std::to_string(c.partition.dim);
  }
  if (include_implementation && !c.implementation->is_ours())
    keys["impl"] = percent_encoded(c.implementation->name);
  for (const auto& [key, value] : keys) parts.push_back(fmt::format("{}={}", key, value));
  return join(parts, "/");
}

}  // namespace

std::string Case::describe() const { return id_of(*this, true); }
std::string Case::comparison_key() const { return id_of(*this, false) + "@" + device.name(); }

}  // namespace muonbench
