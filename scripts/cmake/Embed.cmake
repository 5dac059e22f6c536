# Sets MUONBENCH_SEAM_ID to a hash of the headers that the program shares with its modules.
function(hash_seam)
  file(GLOB headers CONFIGURE_DEPENDS kernels/*.hpp kernels/modules/*.hpp kernels/optimizers/*.hpp
    kernels/include/muonbench/spec/*.hpp)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
  set(hash "")
  foreach(header IN LISTS headers)
    file(SHA256 ${header} one)
    string(SHA256 hash "${hash}${one}")
  endforeach()
  set(MUONBENCH_SEAM_ID ${hash} PARENT_SCOPE)
endfunction()

# Writes `output`, a source file that holds the given text files and the commit.
function(embed_files output)
  set(embedded_rows "")
  foreach(name IN LISTS ARGN)
    file(READ ${PROJECT_SOURCE_DIR}/${name} text)
    string(APPEND embedded_rows "      {\"${name}\", R\"embedded(${text})embedded\"},\n")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${name})
  endforeach()

  execute_process(COMMAND git describe --always --dirty --abbrev=12 --exclude=*
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE commit
    OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(NOT commit)
    set(commit unknown)
  endif()
  if(EXISTS ${PROJECT_SOURCE_DIR}/.git/logs/HEAD)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/.git/logs/HEAD)
  endif()
  configure_file(${PROJECT_SOURCE_DIR}/harness/support/embedded.cpp.in ${output} @ONLY)
endfunction()
