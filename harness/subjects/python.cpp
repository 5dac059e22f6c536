#include "harness/subjects/python.hpp"

#include <nlohmann/json.hpp>

#include "harness/sweep/options.hpp"
#include "kernels/support/errors.hpp"

namespace muonbench {
namespace {

using nlohmann::json;

// What the function may ask for by naming a parameter; docs/your-kernel.md lists them.
json arguments_of(const Case& c) {
  json arguments{{"kernel", c.kernel_name()}, {"precision", name_of(precision_names, c.dtype)}};
  if (c.orthogonalises()) {
    const NewtonSchulzSpec spec = c.newton_schulz();
    json rows = json::array();
    for (const Coefficients& step : spec.schedule) rows.push_back({step.a, step.b, step.c});
    arguments.update({{"coefficients", rows},
                      {"steps", c.steps()},
                      {"variant", name_of(variant_names, spec.variant)},
                      {"normalize", name_of(all_norms, c.norm())},
                      {"transpose", spec.transpose},
                      {"eps", spec.normalisation.eps}});
  }
  if (c.is_optimizer()) {
    const Hyperparameters h = c.hyperparameters();
    arguments.update({{"betas", {h.beta1, h.beta2}},
                      {"nesterov", h.nesterov},
                      {"momentum_form", name_of(momentum_form_names, h.momentum_form)},
                      {"decay", name_of(decay_names, h.decay)},
                      {"scale", h.scale},

                      {"momentum", h.momentum},
                      {"state_precision", name_of(storage_names, c.optimizer_job().state_type)}});
    if (c.optimizer().reads("adam-eps")) arguments["eps"] = h.eps;
  }
  for (const auto& [name, value] : impl_settings(c))
    std::visit([&, key = name](const auto& typed) { arguments[key] = typed; }, value);
  return arguments;
}

class PythonSubject final : public Subject {
 public:
  PythonSubject(PythonWorker& worker, Device& device, const Case& c, const Input& input)
      : worker_(&worker), device_(&device), elements_(c.shape().elements()) {
    if (!device.info().has_clock) throw Unsupported("Python cannot run on the simulated GPU");
    std::vector<std::span<const float>> arrays{input.values};
    arrays.insert(arrays.end(), input.gradients.begin(), input.gradients.end());
    const auto [batch, rows, cols] = c.shape();
    const json request{{"do", "prepare"},
                       {"arrays", arrays.size()},
                       {"array_length", input.values.size()},
                       {"shape", batch > 1 ? json{batch, rows, cols} : json{rows, cols}},
                       {"device", c.device.name()},
                       {"storage", name_of(storage_names, c.element_type())},
                       {"cache_bytes", device.info().cache_bytes},
                       {"arguments", arguments_of(c)}};
    const json answer = worker.ask(request, arrays);
    version_ = answer.at("version");
    number_ = answer.at("case");
  }
  PythonSubject(const PythonSubject&) = delete;
  PythonSubject& operator=(const PythonSubject&) = delete;

  ~PythonSubject() override {
    try {
      if (worker_->is_running()) worker_->ask({{"do", "release"}, {"case", number_}});
    } catch (...) {  // NOLINT(bugprone-empty-catch): the worker has been ended, which frees as much
    }
  }

  std::vector<Outputs> compute() override {
    Outputs outputs{std::vector<float>(elements_)};
    outputs.fault =
        worker_->ask({{"do", "compute"}, {"case", number_}}, {}, outputs.result).at("fault");
    return only(std::move(outputs));
  }
  double time_call(Cache cache) override {
    device_->release_threads();
    return worker_->ask({{"do", "time"}, {"case", number_}, {"cold", cache == Cache::cold}})
        .at("seconds");
  }
  double time_burst(int calls) override {
    return worker_->ask({{"do", "burst"}, {"case", number_}, {"calls", calls}}).at("seconds");
  }
  void profile(const std::string& name) override {
    worker_->ask({{"do", "profile"}, {"case", number_}, {"name", name}});
  }
  [[nodiscard]] std::string version() const override { return version_; }

 private:
  PythonWorker* worker_;
  Device* device_;
  Index elements_;
  std::string version_;
  int number_ = 0;  ///< by which the worker knows the case
};

}  // namespace

std::unique_ptr<Subject> python_subject(PythonWorker& worker, Device& device, const Case& c,
                                        const Input& input) {
  return std::make_unique<PythonSubject>(worker, device, c, input);
}

}  // namespace muonbench
