freshet_module(stream
  SOURCES
    bound_select.cc
    codec/avro_decoder.cc
    codec/avro_defaults.cc
    codec/avro_encoder.cc
    codec/avro_evolution.cc
    codec/avro_schema.cc
    codec/codec.cc
    codec/json_codec.cc
    codec/primitive_codec.cc
    codec/record_reader.cc
    codec/registry.cc
    definitions.cc
    directory.cc
    faults.cc
    flow.cc
    kafka/stores.cc
    kafka/topic_sink.cc
    kafka/topic_source.cc
    kafka/topic_writer.cc
    options.cc
    plan.cc
    progress.cc
    record_text.cc
    report.cc
    rights.cc
    running_query.cc
    secrets.cc
    select_syntax.cc
    statements/entities.cc
    statements/insert.cc
    statements/new_query.cc
    statements/new_relation.cc
    statements/peers.cc
    statements/print.cc
    statements/queries.cc
    statements/relations.cc
    statements/skew.cc
    statements/topic_tables.cc
    streams.cc
    table_sink.cc
    table_source.cc
  PUBLIC freshet_kafka freshet_sql
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::arrow PkgConfig::openssl simdjson::simdjson)

freshet_tests(stream SOURCES codec/codec_test.cc crash_test.cc)
