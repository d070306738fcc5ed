freshet_module(table
  SOURCES
    auto_increments.cc
    background_errors.cc
    bucket.cc
    bucket_map.cc
    bucket_replica.cc
    bucket_state.cc
    bucket_upkeep.cc
    bucket_view.cc
    bucket_writer.cc
    changelog.cc
    checkpointer.cc
    committer.cc
    cursors.cc
    internal_buckets.cc
    key_locator.cc
    key_rows.cc
    local_store.cc
    log_holds.cc
    log_rows.cc
    log_scan.cc
    missing_rows.cc
    receipt.cc
    recovery.cc
    replication.cc
    row_keeper.cc
    row_merger.cc
    row_router.cc
    rowset_builder.cc
    rowset_repair.cc
    rowset_source.cc
    rowset_store.cc
    snapshots.cc
    table.cc
    write_batch.cc
    write_gate.cc
  PUBLIC freshet_catalog freshet_keys freshet_log freshet_rowset)

freshet_tests(table
  SOURCES
    crash_test.cc generation_test.cc node_test.cc replica_test.cc rowset_repair_test.cc
    stored_formats_test.cc write_batch_test.cc)
