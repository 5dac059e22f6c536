#pragma once

#include <filesystem>

namespace muonbench {

/// The program's own Python, unpacked into a temporary folder for as long as this lives. As files,
/// because tracebacks and torch.compile want to read the source.
class PythonScripts {
 public:
  PythonScripts();
  PythonScripts(const PythonScripts&) = delete;
  PythonScripts& operator=(const PythonScripts&) = delete;
  ~PythonScripts();

  [[nodiscard]] std::filesystem::path path_of(const char* name) const { return folder_ / name; }

 private:
  std::filesystem::path folder_;
};

}  // namespace muonbench
