# The libraries of environment.yml.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
foreach(package
    CLI11 Crc32c flatbuffers fmt gRPC GTest mimalloc nlohmann_json prometheus-cpp Protobuf roaring RocksDB
    simdjson spdlog utf8_range yaml-cpp)
  find_package(${package} CONFIG REQUIRED)
endforeach()
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(lz4 REQUIRED IMPORTED_TARGET liblz4)
pkg_check_modules(arrow REQUIRED IMPORTED_TARGET arrow)
pkg_check_modules(parquet REQUIRED IMPORTED_TARGET parquet)
pkg_check_modules(curl REQUIRED IMPORTED_TARGET libcurl)
pkg_check_modules(thrift REQUIRED IMPORTED_TARGET thrift)
pkg_check_modules(rdkafka REQUIRED IMPORTED_TARGET rdkafka)
pkg_check_modules(pq REQUIRED IMPORTED_TARGET libpq)
pkg_check_modules(mariadb REQUIRED IMPORTED_TARGET libmariadb)
pkg_check_modules(openssl REQUIRED IMPORTED_TARGET openssl)
pkg_check_modules(edit REQUIRED IMPORTED_TARGET libedit)

find_path(DUCKDB_HEADERS duckdb.hpp PATH_SUFFIXES duckdb-source REQUIRED)
find_library(DUCKDB_LIBRARY duckdb REQUIRED)
add_library(duckdb INTERFACE)
target_include_directories(duckdb SYSTEM INTERFACE "${DUCKDB_HEADERS}")
target_link_libraries(duckdb INTERFACE "${DUCKDB_LIBRARY}")

find_library(ICONV_LIBRARY iconv REQUIRED)

find_path(BOOST_HEADERS boost/asio.hpp REQUIRED)
add_library(boost_headers INTERFACE)
target_include_directories(boost_headers SYSTEM INTERFACE "${BOOST_HEADERS}")
