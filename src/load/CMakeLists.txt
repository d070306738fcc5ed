freshet_module(load PRECOMPILED arrow
  SOURCES
    arrow_input.cc
    arrow_types.cc
    byte_source.cc
    column_survey.cc
    csv.cc
    csv_input.cc
    csv_sample.cc
    encodings.cc
    error_logs.cc
    file_sources.cc
    file_survey.cc
    json.cc
    json_input.cc
    labels.cc
    legacy_parquet.cc
    listed_endpoints.cc
    load_jobs.cc
    load_options.cc
    load_plan.cc
    load_records.cc
    load_statements.cc
    load_syntax.cc
    loader.cc
    loads.cc
    new_columns.cc
    path_columns.cc
    record_batches.cc
    row_sink.cc
    running_load.cc
    stream_load.cc
    text_blocks.cc
  PUBLIC freshet_sql
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::parquet simdjson::simdjson "${ICONV_LIBRARY}")

freshet_tests(load SOURCES listed_endpoints_test.cc load_crash_test.cc text_test.cc
  LINK nlohmann_json::nlohmann_json)
