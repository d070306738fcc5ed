freshet_module(table
  SOURCES
    any_bucket.cc
    auto_increments.cc
    background_errors.cc
    bucket.cc
    bucket_map.cc
    bucket_replica.cc
    changelog.cc
    checkpointer.cc
    commit_record.cc
    committer.cc
    cursors.cc
    forwarding.cc
    key_locator.cc
    key_rows.cc
    local_transactions.cc
    log_rows.cc
    log_scan.cc
    markers.cc
    merge_check.cc
    missing_rows.cc
    node.cc
    receipt.cc
    recovery.cc
    row_keeper.cc
    row_merger.cc
    row_router.cc
    rowset_builder.cc
    rowset_repair.cc
    rowset_source.cc
    rowset_store.cc
    snapshots.cc
    staging.cc
    table_view.cc
    transactions.cc
    write_gate.cc
  PUBLIC freshet_catalog freshet_keys freshet_log freshet_rowset)

freshet_tests(table
  SOURCES crash_test.cc node_test.cc replica_test.cc rowset_repair_test.cc staging_test.cc
    stored_formats_test.cc transactions_test.cc)
