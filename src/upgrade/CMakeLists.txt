freshet_module(upgrade PRECOMPILED protobuf
  SOURCES
    misplaced_keys.cc
    rowset_checksums.cc
    stored_passwords.cc
    transactions.cc
    upgrade.cc
  PUBLIC freshet_node)
