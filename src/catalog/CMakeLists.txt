freshet_module(catalog
  SOURCES catalog.cc entries.cc rocks_meta_store.cc table_options.cc validation.cc
  PUBLIC freshet_format
  PRIVATE RocksDB::rocksdb-shared)

freshet_tests(catalog SOURCES catalog_test.cc)
