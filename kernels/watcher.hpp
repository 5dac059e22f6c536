#pragma once

#include <functional>

#include "kernels/device.hpp"
#include "muonbench/spec/newton_schulz.hpp"

namespace muonbench {

struct WatchedPart {
  std::size_t number = 0;
  const NewtonSchulzSpec* newton_schulz = nullptr;  ///< that it runs, if any
};

using DeviceWork = std::function<void(Device&)>;

/// Stands around each part of some work, and has it run on a device of its choice: to check it, or
/// to time it.
using Watcher = std::function<void(const WatchedPart& part, const DeviceWork& run)>;

template <class Run>
void watch(const Watcher& watcher, Device& device, const WatchedPart& part, Run run) {
  watcher ? watcher(part, std::ref(run)) : run(device);
}

}  // namespace muonbench
