freshet_module(lake PRECOMPILED arrow
  SOURCES
    admission.cc
    avro.cc
    delta/actions.cc
    delta/checkpoint.cc
    delta/delta_table.cc
    hive/metastore.cc
    hive/thrift_client.cc
    hudi/description.cc
    hudi/hudi_table.cc
    iceberg/file_catalogs.cc
    iceberg/iceberg_table.cc
    iceberg/manifests.cc
    iceberg/metadata.cc
    iceberg/rest_catalog.cc
    lake.cc
    lake_config.cc
    lake_table.cc
    numbered_log.cc
    paimon/manifests.cc
    paimon/paimon_table.cc
    paimon/schema.cc
    progress.cc
    reading/lake_scan.cc
    reading/lake_state.cc
    reading/log_window.cc
    reading/replay.cc
    rows/batches.cc
    rows/dead_rows.cc
    rows/file_reader.cc
    rows/file_writer.cc
    rows/parquet_types.cc
    rows/sorted_runs.cc
    store/aws_keys.cc
    store/hdfs_store.cc
    store/local_store.cc
    store/remote_store.cc
    store/s3_endpoint.cc
    store/s3_store.cc
    store/store.cc
    tiering/change_feed.cc
    tiering/cluster_tiering.cc
    tiering/compaction_choice.cc
    tiering/job_run.cc
    tiering/messages.cc
    tiering/open_tables.cc
    tiering/records.cc
    tiering/restored_tables.cc
    tiering/round.cc
    tiering/scheduler.cc
    tiering/sweep.cc
    tiering/unlisted_partitions.cc
    tiering/upkeep.cc
    tiering/worker.cc
  PUBLIC freshet_http freshet_job
  PRIVATE
    freshet_avro nlohmann_json::nlohmann_json PkgConfig::openssl PkgConfig::parquet
    PkgConfig::thrift "${AWS_CORE_LIBRARY}")

freshet_tests(lake SOURCES lake_test.cc LINK freshet_avro PkgConfig::parquet)
