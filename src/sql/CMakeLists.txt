freshet_module(sql PRECOMPILED duckdb
  SOURCES
    administration.cc
    arrow_stream.cc
    definitions.cc
    drafts.cc
    duck/allocator.cc
    duck/companion_maker.cc
    duck/doris_functions.cc
    duck/engine.cc
    duck/planner.cc
    duck/queries.cc
    duck/query.cc
    duck/result_writer.cc
    duck/rollup_definition.cc
    duck/rollup_match.cc
    duck/rollup_names.cc
    duck/row_expressions.cc
    duck/rowset_scan.cc
    duck/select_binder.cc
    duck/select_expressions.cc
    duck/tail.cc
    duck/tail_scan.cc
    duck/vectors.cc
    duck/writes.cc
    error_kind.cc
    json_text.cc
    lexer.cc
    listings.cc
    names.cc
    parser.cc
    rollup_statements.cc
    rollups.cc
    running_statements.cc
    session.cc
    sql.cc
    table_syntax.cc
    text/csv_texts.cc
    text/date_patterns.cc
    text/json_values.cc
    text/loose_names.cc
    text/text_times.cc
    text/text_values.cc
    text/value_texts.cc
    tiering_statements.cc
  PUBLIC freshet_lake
  PRIVATE duckdb nlohmann_json::nlohmann_json PkgConfig::parquet simdjson::simdjson)

freshet_tests(sql
  SOURCES cases/cases_test.cc cases/runner.cc cases/script.cc schema_versions_test.cc syntax_test.cc
  LINK simdjson::simdjson)
if(PROJECT_IS_TOP_LEVEL)
  # It finds its files of cases from there.
  set_tests_properties(sql PROPERTIES WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
endif()
