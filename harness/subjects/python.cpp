#include <numeric>

#include "harness/subjects/requests.hpp"
#include "harness/sweep/impl_settings.hpp"
#include "kernels/support/errors.hpp"

namespace muonbench {
namespace {

using nlohmann::json;

// What the function may ask for by naming a parameter; docs/your-kernel.md lists them.
json arguments_of(const Case& c) {
  auto arguments = json_object<json>(python_settings(c));
  const auto row_of = [](const Coefficients& step) { return json{step.a, step.b, step.c}; };
  if (c.orthogonalises()) arguments["coefficients"] = mapped(c.newton_schulz().schedule, row_of);
  if (c.is_optimizer())
    arguments["betas"] = {c.job.hyperparameters.beta1, c.job.hyperparameters.beta2};
  if (c.is_matrix_optimizer()) arguments["blocks"] = impl_blocks(c);
  return arguments;
}

json shape_of(const Case& c) {
  const auto [batch, rows, cols] = c.shape();
  const std::vector<Index>& window = c.settings->filter_window;
  if (window.empty() || !c.is_matrix_optimizer() ||
      c.implementation->kind != Implementation::Kind::python)
    return batch > 1 ? json{batch, rows, cols} : json{rows, cols};
  const Index taps = std::reduce(window.begin(), window.end(), Index{1}, std::multiplies());
  if (batch > 1 || cols % taps != 0)
    throw Unsupported(
        fmt::format("--filter needs one matrix, whose columns are a multiple of {}", taps));
  json shape{rows, cols / taps};
  for (const Index side : window) shape.push_back(side);
  return shape;
}

}  // namespace

std::vector<std::string> python_setting_names() {
  // NorMuon has every kind of setting. The worker adds the first two.
  std::vector<std::string> names{"dtype", "step"};
  Case muon{.job = job_named("normuon"),
            .implementation = std::make_shared<Implementation>(),
            .input = std::make_shared<InputSource>(),
            .settings = std::make_shared<Settings>()};
  muon.recurrence().coeffs = std::make_shared<CoefficientSet>(coefficient_sets().front());
  const json arguments = arguments_of(muon);
  for (const auto& argument : arguments.items()) names.push_back(argument.key());
  return names;
}

json python_case(const Case& c, const DeviceInfo& device) {
  if (!device.has_clock) throw Unsupported("Python cannot run on the simulated GPU");
  for (const std::string& type :
       {name_of(precision_names, c.dtype), name_of(storage_names, c.element_type()),
        name_of(storage_names, c.job.state_type)}) {
    if (!c.device.has(row_named(precision_names, "dtype", type).value))
      throw Unsupported(fmt::format("{} has no {}", c.device.name(), type));
  }
  return {
      {"shape", shape_of(c)},
      {"is_batch", c.shape().batch > 1},
      {"is_eager", c.settings->is_eager && c.implementation->kind == Implementation::Kind::python},
      {"coefficient_set", c.orthogonalises() ? json(c.coeffs().id()) : json()},
      {"device", c.device.name_in_library()},
      {"library", c.device.library()},
      {"storage", name_of(storage_names, c.element_type())},
      {"cache_bytes", device.cache_bytes},
      {"arguments", arguments_of(c)}};
}

}  // namespace muonbench
