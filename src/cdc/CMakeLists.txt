freshet_module(cdc
  SOURCES
    definition.cc
    file/options.cc
    file/patterns.cc
    file/sections.cc
    file/spec.cc
    flow/dialect.cc
    flow/evolution.cc
    flow/lane.cc
    flow/outlet.cc
    flow/recent_rows.cc
    flow/strategy.cc
    flow/transform.cc
    flow/writers.cc
    monitor.cc
    mysql/binlog.cc
    mysql/catalog.cc
    mysql/check.cc
    mysql/connection.cc
    mysql/documents.cc
    mysql/events.cc
    mysql/gtid_set.cc
    mysql/rows.cc
    mysql/snapshot.cc
    mysql/source.cc
    mysql/table_syntax.cc
    mysql/tokens.cc
    mysql/values.cc
    mysql/window.cc
    pipeline.cc
    pipelines.cc
    postgres/catalog.cc
    postgres/check.cc
    postgres/connection.cc
    postgres/log.cc
    postgres/snapshot.cc
    postgres/source.cc
    postgres/values.cc
    progress.cc
    secrets.cc
    run/attempt.cc
    run/copy.cc
    run/follow.cc
    sinks/kafka_sink.cc
    sinks/messages.cc
    sinks/sink.cc
    sinks/table_sink.cc
    sinks/table_transaction.cc
    sinks/values_sink.cc
    source_text.cc
    type_fit.cc
  PUBLIC freshet_sql
  PRIVATE freshet_kafka nlohmann_json::nlohmann_json PkgConfig::arrow PkgConfig::mariadb PkgConfig::pq PkgConfig::zstd
    yaml-cpp::yaml-cpp "${ICONV_LIBRARY}")

freshet_tests(cdc SOURCES file/spec_test.cc mysql/reading_test.cc run/crash_test.cc)
