add_executable(loadgen
  loadgen/connection.cc
  loadgen/events.cc
  loadgen/key_work.cc
  loadgen/keys.cc
  loadgen/lake_work.cc
  loadgen/latency_work.cc
  loadgen/log_work.cc
  loadgen/main.cc
  loadgen/remote_table.cc)
target_include_directories(loadgen PRIVATE .)
target_link_libraries(loadgen PRIVATE
  freshet_wire boost_headers CLI11::CLI11 PkgConfig::arrow Threads::Threads)
target_precompile_headers(loadgen REUSE_FROM precompiled_protobuf)
freshet_unite(loadgen)

add_executable(client_bench clients/native.cc)
target_compile_definitions(client_bench PRIVATE FLUSS_WITHOUT_ARROW)
target_link_libraries(client_bench PRIVATE freshet_client)

foreach(name prober watcher)
  add_executable(${name} clients/${name}.cc)
  target_compile_definitions(${name} PRIVATE FLUSS_WITHOUT_ARROW)
  target_link_libraries(${name} PRIVATE freshet_client)
endforeach()
