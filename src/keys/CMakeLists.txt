freshet_module(keys
  SOURCES key_entry.cc key_index.cc key_store.cc row_cursor.cc snapshot_files.cc
  PUBLIC freshet_base
  PRIVATE RocksDB::rocksdb-shared)
