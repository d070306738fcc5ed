freshet_module(wire PRECOMPILED protobuf
  SOURCES error_code.cc filter.cc fluss.proto frame.cc rpc_connection.cc write_request.cc
  PUBLIC freshet_format protobuf::libprotobuf-lite)

set(generated "${PROJECT_BINARY_DIR}/generated/protobuf")
file(MAKE_DIRECTORY "${generated}")
protobuf_generate(TARGET freshet_wire PROTOS fluss.proto
  IMPORT_DIRS "${PROJECT_SOURCE_DIR}/src/wire" PROTOC_OUT_DIR "${generated}")
target_include_directories(freshet_wire SYSTEM PUBLIC "${generated}")
