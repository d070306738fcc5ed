freshet_module(cluster PRECOMPILED protobuf
  SOURCES
    administration.cc
    cluster.cc
    coordinator.cc
    enrolment.cc
    etcd/client.cc
    etcd/etcd.proto
    etcd/mirror.cc
    etcd/store.cc
    health.cc
    layout.cc
    membership.cc
    peer/channel.cc
    peer/link.cc
    peer/peer.proto
    peer/peer_server.cc
    peer/reign.cc
    planning.cc
    steward.cc
  PUBLIC freshet_table
  PRIVATE gRPC::grpc++ nlohmann_json::nlohmann_json PkgConfig::openssl freshet_wire)

set(generated "${PROJECT_BINARY_DIR}/generated/cluster")
file(MAKE_DIRECTORY "${generated}")
protobuf_generate(TARGET freshet_cluster PROTOS etcd/etcd.proto peer/peer.proto
  IMPORT_DIRS "${CMAKE_CURRENT_SOURCE_DIR}" PROTOC_OUT_DIR "${generated}")
protobuf_generate(TARGET freshet_cluster PROTOS etcd/etcd.proto LANGUAGE grpc
  GENERATE_EXTENSIONS .grpc.pb.h .grpc.pb.cc
  PLUGIN "protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>"
  IMPORT_DIRS "${CMAKE_CURRENT_SOURCE_DIR}" PROTOC_OUT_DIR "${generated}")
target_include_directories(freshet_cluster SYSTEM PRIVATE "${generated}")
target_compile_definitions(freshet_cluster PRIVATE GRPC_USE_PROTO_LITE)
# The linter needs the generated headers, but no object.
add_custom_target(cluster_headers DEPENDS
  "${generated}/etcd/etcd.pb.h" "${generated}/etcd/etcd.grpc.pb.h" "${generated}/peer/peer.pb.h")
add_dependencies(freshet_cluster cluster_headers)
add_dependencies(precompiled cluster_headers)

freshet_tests(cluster SOURCES planning_test.cc)
