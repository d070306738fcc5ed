freshet_module(base
  SOURCES
    client_socket.cc
    crash_note.cc
    known_settings.cc
    listener_settings.cc
    machine.cc
    nearest_name.cc
    random.cc
    scram.cc
    settings_file.cc
    settings_loader.cc
    bytes.cc
    system_disk.cc
    units.cc
  PUBLIC fmt::fmt spdlog::spdlog Threads::Threads boost_headers
  PRIVATE Crc32c::crc32c PkgConfig::openssl yaml-cpp::yaml-cpp)

freshet_tests(base SOURCES machine_test.cc scram_test.cc settings_test.cc)
