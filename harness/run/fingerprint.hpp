#pragma once

#include <map>

#include "harness/sweep/case.hpp"

namespace muonbench {

/// Hashes of what a case's row depends on and its id leaves out: the accuracy limits, and the
/// contents of its input file and of its --impl and --against. Each file is read once.
class Fingerprints {
 public:
  std::string of(const Case& c, const Implementation* against);

 private:
  const std::string& of_file(const std::filesystem::path& path);

  std::map<std::filesystem::path, std::string> files_;
};

}  // namespace muonbench
