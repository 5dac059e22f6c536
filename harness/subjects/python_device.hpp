#pragma once

#include <memory>

#include "harness/subjects/worker.hpp"
#include "harness/sweep/axis_values.hpp"
#include "kernels/device.hpp"

// A device that only PyTorch or JAX can reach, such as torch:xpu. All work on it is a worker's.

namespace muonbench {

/// A worker with no kernel, for the events of the Python package's device_work.py.
Implementation no_kernel();

/// Has the worker play one of those events on that device.
Worker::Answer ask_device(Worker& worker, const DeviceChoice& device, Worker::Event event);

struct PythonDevice {
  std::unique_ptr<Device> device;  ///< it describes itself, and refuses all work
  reference::DeviceArithmetic arithmetic;
};

/// Throws DeviceError if it is not there. The worker that looks at it has ended when this returns,
/// since some devices serve one process at a time.
PythonDevice open_python_device(const DeviceChoice& choice, const WorkerOptions& options);

}  // namespace muonbench
