#include "kernels/modules/loader.hpp"

#include <filesystem>

#include <dlfcn.h>
#include <link.h>

#include "kernels/cpu/cpu_device.hpp"
#include "kernels/modules/module.hpp"

namespace muonbench {
namespace {

namespace fs = std::filesystem;

// Of the program or the shared library that this code is in.
fs::path own_folder() {
  Dl_info info{};
  link_map* object = nullptr;
  dladdr1(reinterpret_cast<void*>(&own_folder), &info, reinterpret_cast<void**>(&object),
          RTLD_DL_LINKMAP);
  const bool is_library = object != nullptr && *object->l_name != '\0';
  return fs::canonical(is_library ? object->l_name : "/proc/self/exe").parent_path();
}

fs::path find_module(const std::string& module, const std::string& needs) {
  const std::string file = "libmuonbench_" + module + ".so";
  for (const char* folder : {".", "muonbench", MUONBENCH_MODULES_FROM_PROGRAM}) {
    if (fs::exists(own_folder() / folder / file))
      return (own_folder() / folder / file).lexically_normal();
  }
  throw DeviceError("this build has no " + file + "; build it where " + needs + " is installed");
}

// Asking for the driver first spares a machine without one the loading of NVIDIA's libraries.
void require_driver(const std::string& kind) {
  if (kind == "cuda" && dlopen("libcuda.so.1", RTLD_LAZY) == nullptr)
    throw DeviceError("no NVIDIA driver is installed (libcuda.so.1 was not found)");
}

}  // namespace

// Modules are never unloaded, since their libraries' exit handlers are in them.
void* module_function(const std::string& module, const char* function, const std::string& needs) {
  const fs::path path = find_module(module, needs);
  // Open MPI's own plug-ins look for its symbols among the global ones.
  void* handle = dlopen(path.c_str(), module == "mpi" ? RTLD_NOW | RTLD_GLOBAL : RTLD_NOW);
  if (handle == nullptr)
    throw DeviceError(dlerror() + ("; put the libraries of " + needs + " on LD_LIBRARY_PATH"));
  auto* seam =
      reinterpret_cast<decltype(&muonbench_module_seam)>(dlsym(handle, "muonbench_module_seam"));
  void* found = dlsym(handle, function);
  if (seam == nullptr || found == nullptr || seam() != std::string(MUONBENCH_SEAM_ID))
    throw DeviceError(path.string() + " is from another build than the program; rebuild both");
  return found;
}

std::unique_ptr<Device> open_device(const std::string& kind, int ordinal, void* stream) {
  if (kind == "cpu") return make_cpu_device();
  require_driver(kind);
  const std::string module = kind == "cuda" ? "cuda" : "cuda_sim";
  return make_with<decltype(muonbench_module_open)>(
      module_function(module, "muonbench_module_open", "the CUDA toolkit"), ordinal, stream);
}

std::unique_ptr<Fp64Algebra> open_fp64_algebra(const std::string& kind, int ordinal) {
  require_driver(kind);
  const std::string module = kind == "cuda" ? "cuda_fp64" : "cuda_sim";
  return make_with<decltype(muonbench_module_fp64)>(
      module_function(module, "muonbench_module_fp64", "cuSOLVER"), ordinal);
}

}  // namespace muonbench
