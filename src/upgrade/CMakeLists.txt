freshet_module(upgrade
  SOURCES
    misplaced_keys.cc
    rowset_checksums.cc
    stored_passwords.cc
    upgrade.cc
  PUBLIC freshet_table)
