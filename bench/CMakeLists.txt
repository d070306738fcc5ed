add_executable(loadgen
  loadgen/connection.cc
  loadgen/events.cc
  loadgen/key_work.cc
  loadgen/latency_work.cc
  loadgen/log_work.cc
  loadgen/main.cc
  loadgen/remote_table.cc)
target_include_directories(loadgen PRIVATE .)
target_link_libraries(loadgen PRIVATE
  freshet_wire boost_headers CLI11::CLI11 PkgConfig::arrow Threads::Threads)
