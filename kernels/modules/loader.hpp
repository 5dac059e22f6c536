#pragma once

#include <array>
#include <memory>
#include <string>

#include "kernels/device.hpp"
#include "kernels/fp64_algebra.hpp"

namespace muonbench {

/// A function of a module that lies beside this code, or where `cmake --install` puts modules.
/// `needs` names what it is built with, for the DeviceError that says why it cannot be had.
void* module_function(const std::string& module, const char* function, const std::string& needs);

/// Calls one of the factories in module.hpp, and turns its refusal into a DeviceError.
template <class Factory, class... Arguments>
auto make_with(void* factory, Arguments... arguments) {
  std::array<char, 512> error{};
  auto* made = reinterpret_cast<Factory*>(factory)(arguments..., error.data(), error.size());
  if (made == nullptr) throw DeviceError(error.data());
  return std::unique_ptr<std::remove_pointer_t<decltype(made)>>(made);
}

/// `kind` is "cpu", "cuda" or "cuda-sim". A GPU works on `stream`, or without one on a blocking
/// stream of its own. Throws DeviceError, with the cause, where there is no such device.
std::unique_ptr<Device> open_device(const std::string& kind, int ordinal = 0,
                                    void* stream = nullptr);
/// Likewise, for "cuda" or "cuda-sim".
std::unique_ptr<Fp64Algebra> open_fp64_algebra(const std::string& kind, int ordinal);

}  // namespace muonbench
