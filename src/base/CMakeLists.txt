freshet_module(base
  SOURCES
    listener_settings.cc
    nearest_name.cc
    settings_file.cc
    settings_loader.cc
    bytes.cc
    system_disk.cc
    units.cc
  PUBLIC fmt::fmt spdlog::spdlog Threads::Threads boost_headers
  PRIVATE Crc32c::crc32c yaml-cpp::yaml-cpp)

freshet_tests(base SOURCES settings_test.cc)
