#include "harness/subjects/library.hpp"

#include <list>

#include <dlfcn.h>
#include <omp.h>

#include "harness/subjects/operands.hpp"
#include "kernels/support/errors.hpp"
#include "muonbench/muonbench_kernel.h"

namespace muonbench {
namespace {

struct Library {
  decltype(&muonbench_prepare) prepare = nullptr;
  decltype(&muonbench_run) run = nullptr;
  decltype(&muonbench_release) release = nullptr;
};

// It is never unloaded: it may have started threads, or registered exit handlers.
Library load_library(const std::filesystem::path& path) {
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) throw InputError("cannot load {}", dlerror());
  const auto find = [&]<class Function>(const char* name, Function*& function) {
    function = reinterpret_cast<Function*>(dlsym(handle, name));
    if (function == nullptr)
      throw InputError("{} does not define {}; see muonbench_kernel.h", path.string(), name);
  };
  decltype(&muonbench_version) version = nullptr;
  find("muonbench_version", version);
  if (version() < 1 || version() > MUONBENCH_KERNEL_VERSION) {
    throw InputError("{} is for version {} of muonbench_kernel.h, and this program has version {}",
                     path.string(), version(), MUONBENCH_KERNEL_VERSION);
  }
  Library library;
  find("muonbench_prepare", library.prepare);
  find("muonbench_run", library.run);
  find("muonbench_release", library.release);
  return library;
}

void check(int status, const std::string& message) {
  if (status == MUONBENCH_UNSUPPORTED)
    throw Unsupported(message.empty() ? "the library does not support this case" : message);
  if (status != MUONBENCH_OK)
    throw std::runtime_error(message.empty() ? fmt::format("the library returned {}", status)
                                             : message);
}

class LibrarySubject final : public Subject {
 public:
  LibrarySubject(Device& device, const Case& c, const Input& input)
      : device_(&device),
        library_(load_library(c.implementation->path)),
        operands_(device, c, input),
        task_(describe(c)) {
    std::array<char, 512> message{};
    const int status = library_.prepare(&task_, &plan_, message.data(), message.size() - 1);
    check(status, message.data());
  }
  LibrarySubject(const LibrarySubject&) = delete;
  LibrarySubject& operator=(const LibrarySubject&) = delete;
  ~LibrarySubject() override { library_.release(plan_); }

  std::vector<Outputs> compute() override {
    std::vector<Outputs> outputs = run_together({&operands_, 1}, [this] { call(); });
    outputs.front().state.clear();  // it may keep its state in any form
    return outputs;
  }
  double time_call(Cache cache) override {
    if (cache == Cache::cold) device_->flush_cache();
    return device_->time([this] { call(); });
  }
  double time_burst(int calls) override {
    return device_->time(repeated([this] { call(); }, calls));
  }
  void profile(const std::string& name) override {
    device_->profile(name, [this] { call(); });
  }
  [[nodiscard]] std::vector<Bytes> memory() const override { return operands_.memory(); }

 private:
  const char* keep(std::string word) { return words_.emplace_back(std::move(word)).c_str(); }

  muonbench_case describe(const Case& c) {
    const NewtonSchulzSpec spec = c.orthogonalises() ? c.newton_schulz() : NewtonSchulzSpec{};
    for (const Coefficients& step : spec.schedule)
      coefficients_.insert(coefficients_.end(), {step.a, step.b, step.c});
    const Hyperparameters h = c.is_optimizer() ? c.hyperparameters() : Hyperparameters{};
    return {.kernel = keep(std::string(c.kernel_name())),
            .device = keep(c.device.kind),
            .ordinal = c.device.ordinal,
            .threads = omp_get_max_threads(),
            .dtype = keep(name_of(precision_names, c.dtype)),
            .batch = c.shape().batch,
            .rows = c.shape().rows,
            .cols = c.shape().cols,
            .steps = static_cast<std::int32_t>(spec.schedule.size()),
            .transpose = spec.transpose ? 1 : 0,
            .coefficients = coefficients_.data(),
            .variant = keep(name_of(variant_names, spec.variant)),
            .normalize = keep(name_of(all_norms, spec.normalisation.norm)),
            .eps_mode = keep(name_of(eps_mode_names, spec.normalisation.eps_mode)),
            .eps = spec.normalisation.eps,
            .norm_factor = spec.normalisation.factor,
            .state_dtype = keep(name_of(
                storage_names, c.is_optimizer() ? c.optimizer_job().state_type : Storage::fp32)),
            .lr = h.lr,
            .beta1 = h.beta1,
            .beta2 = h.beta2,
            .adam_eps = h.eps,
            .weight_decay = h.weight_decay,
            .momentum = h.momentum,
            .scale = h.scale,
            .nesterov = h.nesterov ? 1 : 0,
            .momentum_form = keep(name_of(momentum_form_names, h.momentum_form)),
            .decay = keep(name_of(decay_names, h.decay))};
  }

  void call() {
    const muonbench_buffers buffers{operands_.source().data(),
                                    operands_.result().data(),
                                    {operands_.state(0), operands_.state(1)},
                                    operands_.next_step(),
                                    device_->native_stream()};
    check(library_.run(plan_, &buffers), "");
  }

  Device* device_;
  Library library_;
  Operands operands_;
  std::list<std::string> words_;
  std::vector<double> coefficients_;
  muonbench_case task_;
  void* plan_ = nullptr;
};

}  // namespace

void check_library(const std::filesystem::path& path) { load_library(path); }

std::unique_ptr<Subject> library_subject(Device& device, const Case& c, const Input& input) {
  return std::make_unique<LibrarySubject>(device, c, input);
}

}  // namespace muonbench
