add_executable(freshet
  allocator.cc backup_commands.cc cluster_command.cc cluster_coordinator.cc completions.cc demo.cc
  http_client.cc load_command.cc load_files.cc main.cc pipeline_command.cc pipeline_file.cc
  rpc_client.cc serve.cc sql_command.cc status_command.cc terminal.cc tier_command.cc)
target_include_directories(freshet PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}/..")
target_compile_definitions(freshet PRIVATE FRESHET_VERSION="${PROJECT_VERSION}")
if(FRESHET_SANITIZE)
  target_compile_definitions(freshet PRIVATE FRESHET_SANITIZED)
else()
  target_link_libraries(freshet PRIVATE mimalloc)
endif()
target_link_libraries(freshet PRIVATE
  freshet_http freshet_server freshet_upgrade CLI11::CLI11 nlohmann_json::nlohmann_json
  PkgConfig::edit RocksDB::rocksdb-shared)
target_precompile_headers(freshet REUSE_FROM precompiled_protobuf)
freshet_unite(freshet)

# For the package, which puts the libraries beside it.
install(PROGRAMS $<TARGET_FILE:freshet> DESTINATION libexec/freshet/bin COMPONENT server EXCLUDE_FROM_ALL)
install(CODE [[file(RPATH_SET NEW_RPATH "$ORIGIN/../lib:$ORIGIN/../lib/mariadb"
  FILE "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/libexec/freshet/bin/freshet")]]
  COMPONENT server EXCLUDE_FROM_ALL)
