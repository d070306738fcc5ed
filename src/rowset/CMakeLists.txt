freshet_module(rowset PRECOMPILED arrow
  SOURCES
    checksummed_file.cc
    compaction_policy.cc
    merge.cc
    parquet_format.cc
    row_shape.cc
    rowset.cc
    rowset_disk.cc
    rowset_meta.cc
    rowset_writer.cc
    sort_key.cc
    version_graph.cc
  PUBLIC freshet_format roaring::roaring
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::parquet)

freshet_tests(rowset SOURCES checksummed_file_test.cc rowset_test.cc LINK nlohmann_json::nlohmann_json)
