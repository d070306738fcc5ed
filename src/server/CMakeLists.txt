freshet_module(server PRECOMPILED protobuf
  SOURCES
    acl_calls.cc
    activity.cc
    alter_calls.cc
    apis.cc
    catalog_calls.cc
    cluster_calls.cc
    connection.cc
    console.cc
    fetch_call.cc
    http_backup.cc
    http_cluster.cc
    http_errors.cc
    http_exchange.cc
    http_pipelines.cc
    http_routes.cc
    http_server.cc
    http_sql.cc
    lake_calls.cc
    ledger_calls.cc
    listen.cc
    logins.cc
    lookup_calls.cc
    metadata_calls.cc
    metrics.cc
    pending_connections.cc
    read_calls.cc
    reply.cc
    rpc_server.cc
    session_calls.cc
    snapshot_calls.cc
    status.cc
    tls.cc
    url_text.cc
    write_calls.cc
  PUBLIC freshet_node freshet_backup freshet_cdc freshet_cluster freshet_load freshet_stream freshet_wire
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::arrow PkgConfig::openssl prometheus-cpp::core)
target_compile_definitions(freshet_server PRIVATE FRESHET_VERSION="${PROJECT_VERSION}")

file(GLOB console_files CONFIGURE_DEPENDS console/*)
set(embedded "${PROJECT_BINARY_DIR}/generated/console_files.cc")
add_custom_command(
  OUTPUT "${embedded}"
  COMMAND "${CMAKE_COMMAND}" "-DFILES=${console_files}" "-DOUTPUT=${embedded}"
    -P "${PROJECT_SOURCE_DIR}/cmake/EmbedConsole.cmake"
  DEPENDS ${console_files} "${PROJECT_SOURCE_DIR}/cmake/EmbedConsole.cmake"
  VERBATIM)
target_sources(freshet_server PRIVATE "${embedded}")
