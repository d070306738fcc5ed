freshet_module(testing
  SOURCES sim_disk.cc sim_env.cc sim_node.cc
  PUBLIC freshet_node freshet_test_data RocksDB::rocksdb-shared)

# The part that needs no storage, so that fuzzers build quickly.
add_library(freshet_test_data STATIC batches.cc random_rows.cc)
target_include_directories(freshet_test_data PUBLIC "${PROJECT_BINARY_DIR}/include/testing/src")
target_link_libraries(freshet_test_data PUBLIC freshet_format GTest::gmock)
