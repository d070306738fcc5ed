freshet_module(upgrade
  SOURCES
    misplaced_keys.cc
    upgrade.cc
  PUBLIC freshet_table)
