# Sets faulty_triangle to a copy of the triangle kernel's source in which tests can switch faults on.
set(originals triangle_kernel.cuh triangle.cu)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${originals})
set(text "// NOLINTBEGIN\n#include \"kernels/cuda/tests/planted.hpp\"\n")
foreach(original IN LISTS originals)
  file(READ ${original} part)
  string(APPEND text "${part}")
endforeach()
string(APPEND text "// NOLINTEND\n")

function(replace_once right wrong)
  string(FIND "${text}" "${right}" first)
  string(FIND "${text}" "${right}" last REVERSE)
  if(first EQUAL -1 OR NOT first EQUAL last)
    message(FATAL_ERROR "The triangle kernel must hold this just once, to plant a fault: ${right}")
  endif()
  string(REPLACE "${right}" "${wrong}" text "${text}")
  set(text "${text}" PARENT_SCOPE)
endfunction()

replace_once("#pragma once" "")
replace_once("#include \"kernels/cuda/triangle_kernel.cuh\"" "")
replace_once("wait_for_copies<Tile::stages - 2>()"
  "if (planted == Fault::wait_too_short) wait_for_copies<Tile::stages - 1>();
   else if (planted != Fault::no_wait) wait_for_copies<Tile::stages - 2>()")
replace_once("__syncthreads();  // for the other" "if (planted != Fault::no_barrier) __syncthreads();  //")
replace_once("f.right[j][0], f.right[j][1]"
  "f.right[j][planted == Fault::swapped_fragment], f.right[j][planted != Fault::swapped_fragment]")
replace_once("col, row < rows_left && col < cols_left)"
  "col, row < rows_left && (col < cols_left || planted == Fault::unmasked_edge))")
replace_once("mirrored = is_diagonal()" "mirrored = is_diagonal() && planted != Fault::diagonal_twice")
replace_once("if (left_ + col + i < top_ + row)"
  "if (left_ + col + i < top_ + row || planted == Fault::diagonal_twice)")
replace_once("if (!is_diagonal()) store" "if (!is_diagonal() || planted == Fault::diagonal_twice) store")
replace_once("(permutation * chunk_bytes)" "(planted == Fault::no_swizzle ? 0 : permutation * chunk_bytes)")

set(faulty_triangle ${CMAKE_CURRENT_BINARY_DIR}/faulty_triangle.cpp)
file(CONFIGURE OUTPUT ${faulty_triangle} CONTENT "@text@" @ONLY)
set_source_files_properties(${faulty_triangle} PROPERTIES
  COMPILE_OPTIONS "${simulated_kernel_options}")
