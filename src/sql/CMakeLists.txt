set(duck_sources
  duck/allocator.cc
  duck/engine.cc
  duck/planner.cc
  duck/queries.cc
  duck/result_writer.cc
  duck/rollup_builder.cc
  duck/rollup_match.cc
  duck/row_expressions.cc
  duck/rowset_scan.cc
  duck/tail.cc
  duck/tail_scan.cc
  duck/vectors.cc
  duck/writes.cc)
set_source_files_properties(${duck_sources} PROPERTIES
  COMPILE_OPTIONS "-include;${CMAKE_CURRENT_SOURCE_DIR}/duck/prelude.h")

freshet_module(sql
  SOURCES
    administration.cc
    arrow_stream.cc
    definitions.cc
    ${duck_sources}
    json_text.cc
    lexer.cc
    listings.cc
    parser.cc
    rollup_statements.cc
    rollups.cc
    running_statements.cc
    session.cc
    sql.cc
    table_syntax.cc
  PUBLIC freshet_table
  PRIVATE duckdb nlohmann_json::nlohmann_json PkgConfig::arrow simdjson::simdjson)

freshet_tests(sql SOURCES syntax_test.cc)
