# Declares the folders of src/ as targets.

# Compiles each folder of a target as one unit, for the compiler and for clang-tidy alike, so that
# the templates that its files share are instantiated once. Their private names must therefore differ.
function(freshet_unite target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cc$")
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER "${target}_${folder}" group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# Makes the current folder the library freshet_<name>.
#
# Its headers are reached through an include root that holds this folder alone, so code can include
# "<name>/..." only if it links the module. That keeps includes pointing one way.
function(freshet_module name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "PRECOMPILED" "SOURCES;PUBLIC;PRIVATE")
  if(NOT ARG_PRECOMPILED)
    set(ARG_PRECOMPILED common)
  endif()
  set(root "${PROJECT_BINARY_DIR}/include/${name}/src")
  file(MAKE_DIRECTORY "${root}")
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}" "${root}/${name}" SYMBOLIC)
  add_library(freshet_${name} STATIC ${ARG_SOURCES})
  target_include_directories(freshet_${name} PUBLIC "${root}")
  target_link_libraries(freshet_${name} PUBLIC ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
  target_precompile_headers(freshet_${name} REUSE_FROM precompiled_${ARG_PRECOMPILED})
  # The client library takes only the objects that it needs of these, and so only their libraries.
  if(NOT name MATCHES "^(base|format|wire)$")
    freshet_unite(freshet_${name})
  endif()
endfunction()

# Adds the GoogleTest program <name>_test for the module freshet_<name>.
function(freshet_tests name)
  if(NOT PROJECT_IS_TOP_LEVEL)
    return()
  endif()
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "SOURCES;LINK")
  add_executable(${name}_test ${ARG_SOURCES})
  target_link_libraries(${name}_test PRIVATE
    freshet_${name} freshet_testing GTest::gmock GTest::gtest_main ${ARG_LINK})
  target_precompile_headers(${name}_test REUSE_FROM precompiled_common)
  add_test(NAME ${name} COMMAND ${name}_test)
endfunction()
