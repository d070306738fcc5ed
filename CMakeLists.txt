cmake_minimum_required(VERSION 3.29)
project(Freshet VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

option(FRESHET_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)
set(FRESHET_SANITIZE "" CACHE STRING "Value for -fsanitize=, or empty")

include(cmake/Options.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Precompiled.cmake)
include(cmake/Modules.cmake)
if(PROJECT_IS_TOP_LEVEL)
  enable_testing()
endif()

foreach(module base format wire)
  add_subdirectory(src/${module})
endforeach()
add_subdirectory(client)

# A project that includes this one gets the client alone.
if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

include(cmake/ServerDependencies.cmake)
foreach(module
    http kafka log keys rowset catalog table cluster transaction job node testing upgrade lake
    backup sql load stream cdc server cli simulation)
  add_subdirectory(src/${module})
endforeach()
include(client/install.cmake)
add_subdirectory(client/tests)
add_subdirectory(bench)
add_subdirectory(fuzz)
