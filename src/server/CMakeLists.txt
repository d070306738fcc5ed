freshet_module(server PRECOMPILED protobuf
  SOURCES
    acl_calls.cc
    alter_calls.cc
    apis.cc
    catalog_calls.cc
    cluster_calls.cc
    connection.cc
    fetch_call.cc
    http_cluster.cc
    http_exchange.cc
    http_pipelines.cc
    http_routes.cc
    http_server.cc
    http_sql.cc
    lake_calls.cc
    ledger_calls.cc
    listen.cc
    metadata_calls.cc
    metrics.cc
    read_calls.cc
    reply.cc
    rpc_server.cc
    session_calls.cc
    snapshot_calls.cc
    url_text.cc
    write_calls.cc
  PUBLIC freshet_cdc freshet_cluster freshet_load freshet_stream freshet_wire
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::arrow prometheus-cpp::core)
