#pragma once

#include <string>

#include "kernels/device.hpp"

namespace muonbench::cuda {

/// A card's sensors, read through NVML where its library loads. It never changes a setting.
class Nvml {
 public:
  /// NVML numbers cards differently from CUDA, so the card is named by its PCI address.
  explicit Nvml(const std::string& pci_bus_id);
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;
  ~Nvml();

  /// A sensor that cannot be read is left empty.
  [[nodiscard]] Sensors read() const;

 private:
  template <class... Arguments>
  bool call(const char* function, Arguments... arguments) const;

  void* library_ = nullptr;
  void* card_ = nullptr;
  bool started_ = false;
  bool is_partitioned_ = false;  ///< by MIG, under which power and energy include other users' work
};

}  // namespace muonbench::cuda
