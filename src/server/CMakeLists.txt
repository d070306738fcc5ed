freshet_module(server
  SOURCES
    acl_calls.cc
    alter_calls.cc
    apis.cc
    catalog_calls.cc
    connection.cc
    fetch_call.cc
    http_server.cc
    ledger_calls.cc
    listen.cc
    metadata_calls.cc
    metrics.cc
    read_calls.cc
    reply.cc
    rpc_server.cc
    session_calls.cc
    snapshot_calls.cc
    write_calls.cc
  PUBLIC freshet_table freshet_wire
  PRIVATE prometheus-cpp::core)
