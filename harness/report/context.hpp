#pragma once

#include "harness/report/row/row.hpp"
#include "harness/subjects/devices.hpp"

namespace muonbench {

/// The fields of a RunContext.
Json make_context(const std::vector<std::string>& command, const std::vector<DeviceInfo>& devices);
/// The same, with what is known of each device's products.
Json make_context(const std::vector<std::string>& command, const Devices& devices);
Json device_json(const DeviceInfo& device);
Json products_json(const reference::DeviceArithmetic& arithmetic);

// What reports say of their hardware. A GPU's number and the size of the memory do not
// count, since they differ between runners that time alike.

using ReportedDevices = std::vector<ReportedDevice>;

/// Such as "AMD EPYC (2 threads, 32.0 MiB cache)".
std::string hardware_text(const ReportedDevices& devices);

/// Each kind of device that both have is the same, and there is such a kind. A report without
/// devices, as `verify` writes, goes with any.
bool is_same_hardware(const ReportedDevices& devices, const ReportedDevices& others);

/// What --label named the run, if anything.
std::string label_of(const RunContext& context);

}  // namespace muonbench
