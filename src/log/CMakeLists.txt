freshet_module(log
  SOURCES
    annex.cc
    batch_cursor.cc
    bucket_log.cc
    journal.cc
    lineage.cc
    log_files.cc
    log_recovery.cc
    log_replica.cc
    segment.cc
    writer_states.cc
  PUBLIC freshet_format)

freshet_tests(log SOURCES bucket_log_test.cc)
