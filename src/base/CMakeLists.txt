freshet_module(base
  SOURCES
    system_disk.cc
  PUBLIC fmt::fmt spdlog::spdlog Threads::Threads boost_headers
  PRIVATE Crc32c::crc32c yaml-cpp::yaml-cpp)
