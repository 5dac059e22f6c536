#pragma once

#include <cstddef>
#include <cstdio>
#include <exception>

namespace muonbench {
class Collectives;
class Device;
class Fp64Algebra;

/// The body of a factory: what `make` gives, or null with the cause written to `error`.
template <class Make>
auto* made_or_null(Make make, char* error, std::size_t error_size) {
  try {
    return make().release();
  } catch (const std::exception& failure) {
    static_cast<void>(std::snprintf(error, error_size, "%s", failure.what()));
    return decltype(make().release()){};
  }
}

}  // namespace muonbench

// What a back end that is loaded at run time exports: the first function, and its factories. The
// seams are private and may change, so the loader refuses a module that was built against other
// headers.
extern "C" {

/// MUONBENCH_SEAM_ID as the module was built with it.
[[gnu::visibility("default")]] const char* muonbench_module_seam();

[[gnu::visibility("default")]] muonbench::Device* muonbench_module_open(int ordinal, void* stream,
                                                                        char* error,
                                                                        std::size_t error_size);
[[gnu::visibility("default")]] muonbench::Fp64Algebra* muonbench_module_fp64(
    int ordinal, char* error, std::size_t error_size);
[[gnu::visibility("default")]] muonbench::Collectives* muonbench_module_join(
    char* error, std::size_t error_size);
}
