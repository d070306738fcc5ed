freshet_module(cluster PRECOMPILED protobuf
  SOURCES
    administration.cc
    clone/clone.proto
    clone/cloner.cc
    clone/key_clone.cc
    clone/rowset_clone.cc
    clone/scrubber.cc
    cluster.cc
    cluster_topology.cc
    coordinator.cc
    enrolment.cc
    etcd/client.cc
    etcd/etcd.proto
    etcd/history.cc
    etcd/mirror.cc
    etcd/recovery.cc
    etcd/saved_copy.cc
    etcd/store.cc
    health.cc
    layout.cc
    lone_topology.cc
    membership.cc
    peer/channel.cc
    peer/intake.cc
    peer/link.cc
    peer/peer.proto
    peer/peer_server.cc
    peer/leader_state.cc
    peer/tcp.cc
    peers.cc
    planning.cc
    remote/bucket_service.cc
    remote/cluster_disk.cc
    remote/remote.proto
    remote/remote_bucket.cc
    replica_targets.cc
    replica_manager.cc
    tables.cc
  PUBLIC freshet_table
  PRIVATE gRPC::grpc++ nlohmann_json::nlohmann_json PkgConfig::openssl freshet_wire)

set(generated "${PROJECT_BINARY_DIR}/generated/cluster")
set(protos clone/clone.proto etcd/etcd.proto peer/peer.proto remote/remote.proto)
file(MAKE_DIRECTORY "${generated}")
protobuf_generate(TARGET freshet_cluster PROTOS ${protos}
  IMPORT_DIRS "${CMAKE_CURRENT_SOURCE_DIR}" PROTOC_OUT_DIR "${generated}")
protobuf_generate(TARGET freshet_cluster PROTOS etcd/etcd.proto LANGUAGE grpc
  GENERATE_EXTENSIONS .grpc.pb.h .grpc.pb.cc
  PLUGIN "protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>"
  IMPORT_DIRS "${CMAKE_CURRENT_SOURCE_DIR}" PROTOC_OUT_DIR "${generated}")
target_include_directories(freshet_cluster SYSTEM PUBLIC "${generated}")
target_compile_definitions(freshet_cluster PRIVATE GRPC_USE_PROTO_LITE)
# The linter needs the generated headers, but no object.
list(TRANSFORM protos REPLACE "(.+)proto" "${generated}/\\1pb.h" OUTPUT_VARIABLE headers)
add_custom_target(cluster_headers DEPENDS ${headers} "${generated}/etcd/etcd.grpc.pb.h")
add_dependencies(freshet_cluster cluster_headers)
add_dependencies(precompiled cluster_headers)

freshet_tests(cluster SOURCES planning_test.cc)
