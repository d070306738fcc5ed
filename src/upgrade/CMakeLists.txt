freshet_module(upgrade
  SOURCES
    misplaced_keys.cc
    stored_passwords.cc
    upgrade.cc
  PUBLIC freshet_table)
