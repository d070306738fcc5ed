freshet_module(base
  SOURCES
    nearest_name.cc
    bytes.cc
    system_disk.cc
    units.cc
  PUBLIC fmt::fmt spdlog::spdlog Threads::Threads boost_headers
  PRIVATE Crc32c::crc32c yaml-cpp::yaml-cpp)
