freshet_module(table
  SOURCES
    bucket.cc
    bucket_map.cc
    changelog.cc
    checkpointer.cc
    committer.cc
    log_scan.cc
    node.cc
    recovery.cc
    row_merger.cc
    write_gate.cc
  PUBLIC freshet_catalog freshet_keys freshet_log)

freshet_tests(table SOURCES crash_test.cc node_test.cc stored_formats_test.cc)
