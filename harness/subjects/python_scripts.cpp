#include "harness/subjects/python_scripts.hpp"

#include <cstdlib>
#include <fstream>

#include "harness/support/embedded.hpp"

namespace muonbench {

namespace fs = std::filesystem;

PythonScripts::PythonScripts() {
  std::string folder = (fs::temp_directory_path() / "muonbench-XXXXXX").string();
  if (mkdtemp(folder.data()) == nullptr)
    throw std::runtime_error("cannot make " + folder + "; set TMPDIR");
  folder_ = folder;
  for (const auto& [name, text] : embedded_files()) {
    if (name.ends_with(".py")) std::ofstream(folder_ / fs::path(name).filename()) << text;
  }
}

PythonScripts::~PythonScripts() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

}  // namespace muonbench
