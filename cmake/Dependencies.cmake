# The libraries of environment.yml that the client needs.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
foreach(package Crc32c flatbuffers fmt nlohmann_json Protobuf roaring spdlog utf8_range yaml-cpp)
  find_package(${package} CONFIG REQUIRED)
endforeach()
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(lz4 REQUIRED IMPORTED_TARGET liblz4)
pkg_check_modules(openssl REQUIRED IMPORTED_TARGET openssl)

find_path(BOOST_HEADERS boost/asio.hpp REQUIRED)
add_library(boost_headers INTERFACE)
target_include_directories(boost_headers SYSTEM INTERFACE "${BOOST_HEADERS}")

if(PROJECT_IS_TOP_LEVEL)
  find_package(GTest CONFIG REQUIRED)
endif()
