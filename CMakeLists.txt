cmake_minimum_required(VERSION 3.25)
project(muonbench VERSION 0.1.0 LANGUAGES C CXX)

option(MUONBENCH_CUDA "Build the CUDA module where nvcc is found" ON)
option(MUONBENCH_QUICK_CUDA "Compile machine code only for this machine's GPUs, and PTX for the rest" OFF)
option(MUONBENCH_MPI "Build the MPI module where MPI is found" ON)
option(MUONBENCH_WERROR "Treat warnings as errors" OFF)
option(MUONBENCH_SANITIZE "Build only the unit tests, with ASan and UBSan" OFF)
option(MUONBENCH_UNITY "Compile each folder as one unit, which makes a first build faster" ON)
option(BUILD_TESTING "Build the tests and the simulated GPU" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(MUONBENCH_SANITIZE)
  set(MUONBENCH_CUDA OFF)  # ASan cannot follow the simulated GPU's fibers
endif()
include(GNUInstallDirs)
include(scripts/cmake/Dependencies.cmake)
include(scripts/cmake/Embed.cmake)
include(scripts/cmake/Unity.cmake)
if(BUILD_TESTING)
  enable_testing()
  include(scripts/cmake/Testing.cmake)
endif()

# The two -fno flags let loops with sqrt and with selects vectorise. Neither changes a value.
add_library(muonbench_options INTERFACE)
target_include_directories(muonbench_options INTERFACE ${PROJECT_SOURCE_DIR} kernels/include)
target_compile_options(muonbench_options INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Werror=switch;-Wshadow;-Wno-missing-field-initializers>"
  "$<$<COMPILE_LANGUAGE:CXX>:-fno-math-errno;-fno-trapping-math>")
# GCC 12 imagines overlaps in `"text" + string`.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  target_compile_options(muonbench_options INTERFACE
    "$<$<COMPILE_LANGUAGE:CXX>:-Wno-restrict;-Wno-array-bounds;-Wno-stringop-overflow>")
endif()
set(CMAKE_COMPILE_WARNING_AS_ERROR ${MUONBENCH_WERROR})
if(MUONBENCH_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1")
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
endif()

# A library of the .cpp files in the given folders.
function(add_layer name type)
  list(TRANSFORM ARGN APPEND /*.cpp OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  list(FILTER sources EXCLUDE REGEX "/tests/[^/]*$")
  if(MUONBENCH_SANITIZE)  # the unit tests link none of these
    list(FILTER sources EXCLUDE REGEX "/harness/(coeffs|export|probes|probes/pack|ranks)/[^/]*$")
  endif()
  add_library(${name} ${type} ${sources})
  target_link_libraries(${name} PUBLIC muonbench_options muonbench_openblas)
  compile_by_folder(${name})
endfunction()

hash_seam()
add_layer(muonbench_kernels OBJECT
  kernels kernels/cpu kernels/modules kernels/newton_schulz kernels/ranks kernels/state
  kernels/step kernels/support)
target_link_libraries(muonbench_kernels
  PUBLIC fmt::fmt PRIVATE Boost::headers nlohmann_json::nlohmann_json ${HWLOC_LIBRARY} ${CMAKE_DL_LIBS})
file(RELATIVE_PATH modules_from_program
  ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/muonbench)
set_source_files_properties(kernels/modules/loader.cpp PROPERTIES COMPILE_DEFINITIONS
  "MUONBENCH_SEAM_ID=\"${MUONBENCH_SEAM_ID}\";MUONBENCH_MODULES_FROM_PROGRAM=\"${modules_from_program}\"")

add_layer(muonbench_reference STATIC reference)
target_link_libraries(muonbench_reference PUBLIC ${LAPACKE_LIBRARY})

file(GLOB embedded RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS
  suites/*.toml suites/*/*.toml harness/probes/*.toml harness/report/page/*
  cli/python/muonbench/_*/*.py)
embed_files(${PROJECT_BINARY_DIR}/embedded.cpp ${embedded})
add_layer(muonbench_harness STATIC harness/* harness/*/*)
target_sources(muonbench_harness PRIVATE ${PROJECT_BINARY_DIR}/embedded.cpp)
target_link_libraries(muonbench_harness
  PUBLIC muonbench_kernels muonbench_reference Boost::headers fmt::fmt nlohmann_json::nlohmann_json
  PRIVATE benchmark::benchmark ICU::uc NLopt::nlopt pugixml::pugixml tomlplusplus::tomlplusplus
          ${CMAKE_DL_LIBS})

# The harness has few loops that matter, and builds much faster when it is optimised less.
target_compile_options(muonbench_harness PRIVATE
  $<$<CONFIG:Release>:$<IF:$<BOOL:${MUONBENCH_SANITIZE}>,-Og,-O2>>)
target_precompile_headers(muonbench_harness PRIVATE
  <algorithm> <filesystem> <fstream> <functional> <map> <memory> <optional> <set> <span> <string>
  <variant> <vector> <fmt/format.h> <nlohmann/json.hpp>)

if(BUILD_TESTING)
  add_project_tests()
endif()
if(MUONBENCH_SANITIZE)
  return()  # it is for the unit tests alone
endif()

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(muonbench ${cli_sources})
target_link_libraries(muonbench PRIVATE muonbench_harness CLI11::CLI11)
target_compile_options(muonbench PRIVATE $<$<CONFIG:Release>:-O1>)
compile_by_folder(muonbench)

if(MUONBENCH_CUDA)
  add_subdirectory(kernels/cuda)
endif()
if(MUONBENCH_MPI)
  add_subdirectory(kernels/mpi)
endif()
include(scripts/cmake/Install.cmake)
