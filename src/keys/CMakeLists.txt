freshet_module(keys
  SOURCES key_entry.cc key_index.cc key_store.cc
  PUBLIC freshet_base
  PRIVATE RocksDB::rocksdb-shared)
