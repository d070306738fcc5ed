# The other libraries of environment.yml, and their precompiled headers.

foreach(package CLI11 gRPC mimalloc prometheus-cpp RocksDB simdjson)
  find_package(${package} CONFIG REQUIRED)
endforeach()
pkg_check_modules(arrow REQUIRED IMPORTED_TARGET arrow)
pkg_check_modules(parquet REQUIRED IMPORTED_TARGET parquet)
pkg_check_modules(curl REQUIRED IMPORTED_TARGET libcurl)
pkg_check_modules(thrift REQUIRED IMPORTED_TARGET thrift)
pkg_check_modules(rdkafka REQUIRED IMPORTED_TARGET rdkafka)
pkg_check_modules(pq REQUIRED IMPORTED_TARGET libpq)
pkg_check_modules(mariadb REQUIRED IMPORTED_TARGET libmariadb)
pkg_check_modules(edit REQUIRED IMPORTED_TARGET libedit)

find_path(DUCKDB_HEADERS duckdb.hpp PATH_SUFFIXES duckdb-source REQUIRED)
find_library(DUCKDB_LIBRARY duckdb REQUIRED)
add_library(duckdb INTERFACE)
target_include_directories(duckdb SYSTEM INTERFACE "${DUCKDB_HEADERS}")
target_link_libraries(duckdb INTERFACE "${DUCKDB_LIBRARY}")

find_library(ICONV_LIBRARY iconv REQUIRED)
# The SDK's pkg-config file would set the compiler to C++11.
find_library(AWS_CORE_LIBRARY aws-cpp-sdk-core REQUIRED)

freshet_precompile(arrow
  HEADERS <arrow/api.h> <nlohmann/json.hpp> <roaring/roaring64map.hh>
  LINK nlohmann_json::nlohmann_json PkgConfig::arrow roaring::roaring)
freshet_precompile(duckdb
  HEADERS "${PROJECT_SOURCE_DIR}/src/sql/duck/prelude.h" <duckdb.hpp>
  LINK duckdb)
