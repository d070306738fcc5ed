freshet_module(format
  SOURCES
    schema.cc
  PUBLIC freshet_base
  PRIVATE
    flatbuffers::flatbuffers nlohmann_json::nlohmann_json utf8_range::utf8_validity
    PkgConfig::lz4 PkgConfig::zstd)
