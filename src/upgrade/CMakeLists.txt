freshet_module(upgrade PRECOMPILED protobuf
  SOURCES
    column_ids.cc
    misplaced_keys.cc
    rowset_checksums.cc
    stored_passwords.cc
    transactions.cc
    upgrade.cc
  PUBLIC freshet_job
  PRIVATE nlohmann_json::nlohmann_json)

freshet_tests(upgrade SOURCES column_ids_test.cc)
