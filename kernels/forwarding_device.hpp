#pragma once

#include "kernels/device.hpp"

namespace muonbench {

/// Passes everything to another device: the base of those that watch operations go by.
class ForwardingDevice : public Device {
 public:
  explicit ForwardingDevice(Device* inner) : inner_(inner) {}

  [[nodiscard]] const DeviceInfo& info() const override { return inner_->info(); }
  std::optional<Index> free_bytes() override { return inner_->free_bytes(); }
  Sensors read_sensors() override { return inner_->read_sensors(); }

  void* allocate(Index bytes) override { return inner_->allocate(bytes); }
  void release(void* memory) noexcept override { inner_->release(memory); }
  void upload(void* to, const void* host, Index bytes) override { inner_->upload(to, host, bytes); }
  void download(void* host, const void* from, Index bytes) override {
    inner_->download(host, from, bytes);
  }
  void copy(void* to, const void* from, Index bytes) override { inner_->copy(to, from, bytes); }
  void fill(void* to, std::uint8_t byte, Index bytes) override { inner_->fill(to, byte, bytes); }

  void multiply(const Product& product) override { inner_->multiply(product); }
  void reduce(const Reduction& reduction) override { inner_->reduce(reduction); }
  void convert(const Conversion& conversion) override { inner_->convert(conversion); }
  void update(const Update& update) override { inner_->update(update); }
  void advance_momentum(const MomentumPass& pass) override { inner_->advance_momentum(pass); }
  void sum_lanes(const LaneSums& sums) override { inner_->sum_lanes(sums); }
  void scale_lanes(const LaneScaling& scaling) override { inner_->scale_lanes(scaling); }
  void sum_gradient_squares(const TensorChunks& chunks, double* squares) override {
    inner_->sum_gradient_squares(chunks, squares);
  }

  [[nodiscard]] const ProductTable& product_table() const override {
    return inner_->product_table();
  }

  Work record(const Work& work) override { return inner_->record(work); }
  double time(const Work& work) override { return inner_->time(work); }
  void wait() override { inner_->wait(); }
  void flush_cache() override { inner_->flush_cache(); }
  void profile(const std::string& name, const Work& work) override { inner_->profile(name, work); }
  void release_threads() override { inner_->release_threads(); }
  void* native_stream() override { return inner_->native_stream(); }

 protected:
  [[nodiscard]] Device& inner() const { return *inner_; }

 private:
  Device* inner_;
};

}  // namespace muonbench
