freshet_module(load PRECOMPILED arrow
  SOURCES
    arrow_input.cc
    byte_source.cc
    column_survey.cc
    csv.cc
    csv_input.cc
    csv_sample.cc
    error_logs.cc
    file_sources.cc
    file_survey.cc
    json.cc
    json_input.cc
    labels.cc
    load_jobs.cc
    load_options.cc
    load_plan.cc
    load_statements.cc
    loader.cc
    loads.cc
    record_batches.cc
    row_sink.cc
    stream_load.cc
    text_blocks.cc
  PUBLIC freshet_sql
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::parquet simdjson::simdjson)

freshet_tests(load SOURCES load_crash_test.cc text_test.cc LINK nlohmann_json::nlohmann_json)
