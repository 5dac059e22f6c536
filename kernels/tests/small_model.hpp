#pragma once

#include <vector>

#include "kernels/buffer.hpp"
#include "muonbench/optimizer.hpp"
#include "reference/random.hpp"

namespace muonbench::testing {

/// Seeded parameters on a device: three matrices of one shape in two tensors, a tall one, and two
/// others, none of them aligned.
class SmallModel {
 public:
  static constexpr Index elements = 1 + 3 * 9 * 20 + 70 * 66 + 5 * 7 + 11;

  explicit SmallModel(Device& device, std::uint64_t seed = 0)
      : device_(&device), values_(device, bytes), gradient_(device, bytes) {
    device.upload(values_.data(), drawn(seed, 0).data(), bytes);
  }

  static std::vector<float> drawn(std::uint64_t seed, std::uint64_t stream) {
    reference::Random random(seed, stream);
    std::vector<float> values(elements);
    for (float& value : values) value = static_cast<float>(random.centred());
    return values;
  }

  [[nodiscard]] Parameters parameters() const {
    Index used = 1;
    const auto next = [&](const char* name, const Shape& shape) {
      const Index first = std::exchange(used, used + shape.elements());
      return Parameter{name, shape, values_.data<float>() + first, gradient_.data<float>() + first};
    };
    return {{next("experts", {2, 9, 20}), next("up", {1, 70, 66}), next("down", {1, 9, 20})},
            {next("embed", {1, 5, 7}), next("bias", {1, 1, 11})}};
  }
  [[nodiscard]] Placement placement() const {
    return {device_->info().kind, device_->info().ordinal, device_->native_stream()};
  }
  [[nodiscard]] Optimizer optimizer(const OptimizerSettings& settings = {}) const {
    return Optimizer(parameters(), settings, placement());
  }

  void set_gradient(const std::vector<float>& gradient) const {
    device_->upload(gradient_.data(), gradient.data(), bytes);
  }
  /// Each step's gradients and lr factor depend only on its number.
  void train(Optimizer& optimizer, int steps, int micro_batches = 1) const {
    for (int i = 0; i < steps; ++i) {
      for (int micro_batch = 0; micro_batch < micro_batches; ++micro_batch) {
        set_gradient(drawn(1 + optimizer.steps(), micro_batch));
        optimizer.add_micro_batch();
      }
      optimizer.step(optimizer.steps() < 3 ? 1 : 0.7);
    }
  }
  [[nodiscard]] std::vector<float> values() const {
    std::vector<float> values(elements);
    device_->download(values.data(), values_.data(), bytes);
    return values;
  }

 private:
  static constexpr Index bytes = elements * Index{sizeof(float)};

  Device* device_;
  Buffer values_;
  Buffer gradient_;
};

}  // namespace muonbench::testing
