add_executable(freshet main.cc machine.cc serve.cc)
target_include_directories(freshet PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}/..")
target_compile_definitions(freshet PRIVATE FRESHET_VERSION="${PROJECT_VERSION}")
# The allocator comes first, so that it serves every library. Sanitizers bring their own.
if(NOT FRESHET_SANITIZE)
  target_link_libraries(freshet PRIVATE -Wl,--push-state,--no-as-needed mimalloc -Wl,--pop-state)
endif()
target_link_libraries(freshet PRIVATE freshet_server CLI11::CLI11 RocksDB::rocksdb-shared)
