freshet_module(backup PRECOMPILED arrow
  SOURCES
    check.cc
    image.cc
    image_check.cc
    manifest.cc
    meta_file.cc
    node_image.cc
    prune_notice.cc
    repository.cc
    restore.cc
    shadow_disk.cc
    transfer.cc
  PUBLIC freshet_lake
  PRIVATE freshet_upgrade nlohmann_json::nlohmann_json PkgConfig::openssl)

freshet_tests(backup SOURCES backup_test.cc)
