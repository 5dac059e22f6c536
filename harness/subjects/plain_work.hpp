#pragma once

#include "kernels/device.hpp"
#include "reference/product_arithmetic.hpp"

namespace muonbench {

class Worker;

/// Gives the seconds of so many runs of some work, which has run once and holds its arrays.
using Timer = std::function<double(int times)>;

/// Plain products and copies on any device: by its back end, or by its array library in a worker.
class PlainWork {
 public:
  /// Only a device of PyTorch or JAX takes a worker. Both must outlive this and its timers.
  explicit PlainWork(Device& device, Worker* worker = nullptr)
      : device_(&device), worker_(worker) {}

  [[nodiscard]] Device& device() const { return *device_; }
  [[nodiscard]] bool is_in_python() const { return worker_ != nullptr; }

  /// Either of two ways may be the faster: on our CPU the BLAS or our own kernel, and in Python a
  /// right operand that is transposed or one that is not. Way 0 is the usual one.
  [[nodiscard]] int gemm_ways() const { return is_in_python() || device_->info().is_host ? 2 : 1; }
  [[nodiscard]] Timer gemm(Precision precision, Index side, int way = 0) const;
  [[nodiscard]] Timer copy(Index bytes) const;
  /// What its products really do, in each dtype that it has.
  [[nodiscard]] reference::DeviceArithmetic arithmetic() const;

 private:
  Device* device_;
  Worker* worker_;
};

}  // namespace muonbench
