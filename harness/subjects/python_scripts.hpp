#pragma once

#include <filesystem>

#include <boost/core/noncopyable.hpp>

namespace muonbench {

/// The program's own Python, unpacked into a temporary folder for as long as this lives. As files,
/// because tracebacks and torch.compile want to read the source.
class PythonScripts : boost::noncopyable {
 public:
  PythonScripts();
  ~PythonScripts();

  [[nodiscard]] std::filesystem::path path_of(const char* name) const { return folder_ / name; }

 private:
  std::filesystem::path folder_;
};

}  // namespace muonbench
