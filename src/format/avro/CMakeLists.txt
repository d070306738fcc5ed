freshet_module(avro
  SOURCES binary.cc schema.cc
  PUBLIC freshet_format nlohmann_json::nlohmann_json)
