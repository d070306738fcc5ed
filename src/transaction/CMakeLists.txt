freshet_module(transaction PRECOMPILED protobuf
  SOURCES
    change_cursor.cc
    change_reader.cc
    combiner.cc
    commit.proto
    commit_log.cc
    coordinator.cc
    cuts.cc
    forwarding.cc
    housekeeping.cc
    intents.cc
    locating.cc
    markers.cc
    merge_check.cc
    part_file.cc
    part_store.cc
    participant.cc
    records.cc
    staging.cc
    submission.cc
    table_lifecycle.cc
    transactions.cc
  PUBLIC freshet_cluster protobuf::libprotobuf-lite)

set(generated "${PROJECT_BINARY_DIR}/generated/transaction")
file(MAKE_DIRECTORY "${generated}")
protobuf_generate(TARGET freshet_transaction PROTOS commit.proto
  IMPORT_DIRS "${CMAKE_CURRENT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/src/cluster"
  PROTOC_OUT_DIR "${generated}")
target_include_directories(freshet_transaction SYSTEM PUBLIC "${generated}")
# The linter needs the generated header, but no object.
add_custom_target(transaction_headers DEPENDS "${generated}/commit.pb.h")
add_dependencies(freshet_transaction transaction_headers cluster_headers)
add_dependencies(precompiled transaction_headers)

freshet_tests(transaction SOURCES change_reader_test.cc staging_test.cc transactions_test.cc)
