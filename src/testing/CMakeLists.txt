freshet_module(testing
  SOURCES batches.cc sim_disk.cc sim_env.cc sim_node.cc
  PUBLIC freshet_table GTest::gmock RocksDB::rocksdb-shared)
