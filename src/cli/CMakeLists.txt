add_executable(freshet main.cc machine.cc serve.cc)
target_include_directories(freshet PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}/..")
target_compile_definitions(freshet PRIVATE FRESHET_VERSION="${PROJECT_VERSION}")
# Sanitizers bring their own allocator.
if(NOT FRESHET_SANITIZE)
  target_sources(freshet PRIVATE allocator.cc)
  target_link_libraries(freshet PRIVATE mimalloc)
endif()
target_link_libraries(freshet PRIVATE freshet_server CLI11::CLI11 RocksDB::rocksdb-shared)
