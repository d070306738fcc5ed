freshet_module(table
  SOURCES
    bucket.cc
    bucket_map.cc
    changelog.cc
    checkpointer.cc
    committer.cc
    cursors.cc
    log_scan.cc
    missing_rows.cc
    node.cc
    recovery.cc
    row_merger.cc
    snapshots.cc
    write_gate.cc
  PUBLIC freshet_catalog freshet_keys freshet_log)

freshet_tests(table SOURCES crash_test.cc node_test.cc stored_formats_test.cc)
