# Most of a build's time goes to reading the same headers and compiling the same templates again.
# So the sources of a folder, such as harness/report and what is below it, are compiled as one unit,
# and their private names must differ.
function(compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${MUONBENCH_UNITY} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  # The CPU's kernels stay apart, so that the code made for one does not depend on its neighbours.
  list(FILTER sources EXCLUDE REGEX "/kernels/cpu/[^/]*$|/tests/main.cpp$")
  foreach(source IN LISTS sources)
    file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR} ${source})
    string(REGEX MATCH "^[a-z_]+/([a-z_]+/)?" folder ${path})
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()
