# The client is one shared library that shows only its own API. It brings its own C++ runtime and
# protobuf, so that it links with any program and any GCC that has C++17.

set(generated "${PROJECT_BINARY_DIR}/generated/upb")
set(proto "${PROJECT_SOURCE_DIR}/src/wire/fluss.proto")
file(MAKE_DIRECTORY "${generated}")
add_custom_command(
  OUTPUT "${generated}/fluss.upb.h" "${generated}/fluss.upb_minitable.c"
  COMMAND protobuf::protoc -I "${PROJECT_SOURCE_DIR}/src/wire" "${proto}"
    "--plugin=protoc-gen-upb=$<TARGET_FILE:protobuf::protoc-gen-upb>" "--upb_out=${generated}"
    "--plugin=protoc-gen-upb_minitable=$<TARGET_FILE:protobuf::protoc-gen-upb_minitable>"
    "--upb_minitable_out=${generated}"
  DEPENDS "${proto}"
  VERBATIM)
add_library(freshet_upb STATIC "${generated}/fluss.upb_minitable.c")
target_include_directories(freshet_upb SYSTEM PUBLIC "${generated}")
target_link_libraries(freshet_upb PUBLIC protobuf::libupb)

add_library(freshet_client SHARED
  src/admin.cc
  src/bounded_scan.cc
  src/catalog_messages.cc
  src/cells.cc
  src/cluster.cc
  src/delivery.cc
  src/descriptions.cc
  src/key_reader.cc
  src/link.cc
  src/log_scan.cc
  src/open_table.cc
  src/records.cc
  src/row_messages.cc
  src/rows.cc
  src/scan.cc
  src/snapshot_reader.cc
  src/table.cc
  src/table_writer.cc
  src/text_formatting.cc
  src/write_buffer.cc)
add_library(Freshet::client ALIAS freshet_client)
target_include_directories(freshet_client PUBLIC
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>" $<INSTALL_INTERFACE:include>)
target_compile_features(freshet_client INTERFACE cxx_std_17)
target_compile_definitions(freshet_client PRIVATE
  FLUSS_WITHOUT_ARROW FRESHET_VERSION="${PROJECT_VERSION}")
target_link_libraries(freshet_client PRIVATE freshet_wire freshet_upb)
target_precompile_headers(freshet_client REUSE_FROM precompiled_common)
freshet_unite(freshet_client)
target_link_options(freshet_client PRIVATE LINKER:--as-needed LINKER:--gc-sections
 "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
# A linker with a sysroot, such as conda-forge's, does not follow the library's own search path.
target_link_options(freshet_client INTERFACE "$<BUILD_INTERFACE:LINKER:-rpath-link=${zstd_LIBDIR}>")
set_target_properties(freshet_client PROPERTIES
  EXPORT_NAME client
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/exports.map"
  INSTALL_RPATH "$ORIGIN/freshet")
if(NOT FRESHET_SANITIZE)
  target_link_options(freshet_client PRIVATE -static-libstdc++ LINKER:--no-undefined)
endif()
