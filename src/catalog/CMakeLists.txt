freshet_module(catalog
  SOURCES
    access_control.cc
    alteration.cc
    auto_partition.cc
    catalog.cc
    catalog_generations.cc
    catalog_partitions.cc
    cluster_settings.cc
    departed_partitions.cc
    entries.cc
    job_crashes.cc
    lake_choice.cc
    ledger.cc
    retraction.cc
    rocks_meta_store.cc
    shared_store.cc
    table_options.cc
    validation.cc
  PUBLIC freshet_format
  PRIVATE nlohmann_json::nlohmann_json RocksDB::rocksdb-shared)

freshet_tests(catalog SOURCES auto_partition_test.cc catalog_test.cc)
