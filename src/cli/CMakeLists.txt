add_executable(freshet
  allocator.cc cluster_command.cc http_client.cc load_command.cc machine.cc main.cc
  pipeline_command.cc pipeline_file.cc rpc_client.cc serve.cc sql_command.cc tier_command.cc)
target_include_directories(freshet PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}/..")
target_compile_definitions(freshet PRIVATE FRESHET_VERSION="${PROJECT_VERSION}")
if(FRESHET_SANITIZE)
  target_compile_definitions(freshet PRIVATE FRESHET_SANITIZED)
else()
  target_link_libraries(freshet PRIVATE mimalloc)
endif()
target_link_libraries(freshet PRIVATE
  freshet_server CLI11::CLI11 nlohmann_json::nlohmann_json PkgConfig::curl PkgConfig::edit
  RocksDB::rocksdb-shared)
target_precompile_headers(freshet REUSE_FROM precompiled_protobuf)
freshet_unite(freshet)
