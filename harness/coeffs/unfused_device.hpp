#pragma once

#include "kernels/forwarding_device.hpp"

namespace muonbench::coeffs {

/// Rounds as `b * A + c * (A @ A)` does in a trainer: the product, each scaled term, and their sum.
/// Our kernels round all of that once. The products are the inner device's.
class UnfusedDevice : public ForwardingDevice {
 public:
  using ForwardingDevice::ForwardingDevice;

  void multiply(const Product& product) override;
};

}  // namespace muonbench::coeffs
