freshet_module(format
  SOURCES
    aggregation.cc
    arrow_check.cc
    arrow_codec.cc
    arrow_interface.cc
    arrow_layout.cc
    arrow_message.cc
    arrow_reader.cc
    arrow_rows.cc
    arrow_values.cc
    arrow_view.cc
    arrow_writer.cc
    batch.cc
    batch_records.cc
    bitmaps.cc
    decimal.cc
    encodings.cc
    key_codec.cc
    kv_batch.cc
    partition_name.cc
    predicate.cc
    projection.cc
    row.cc
    schema_mapping.cc
    slots.cc
    statistics.cc
    table_descriptor.cc
    types.cc
    value.cc
    schema.cc
  PUBLIC freshet_base
  PRIVATE
    flatbuffers::flatbuffers nlohmann_json::nlohmann_json utf8_range::utf8_range
    roaring::roaring PkgConfig::lz4 PkgConfig::zstd)

# The JSON library's errors then name the member at fault.
target_compile_definitions(freshet_format PRIVATE JSON_DIAGNOSTICS=1)

set(generated "${PROJECT_BINARY_DIR}/generated/flatbuffers")
add_custom_command(
  OUTPUT "${generated}/arrow_message_generated.h"
  COMMAND flatbuffers::flatc --cpp -o "${generated}" "${CMAKE_CURRENT_SOURCE_DIR}/arrow_message.fbs"
  DEPENDS arrow_message.fbs
  VERBATIM)
target_sources(freshet_format PRIVATE "${generated}/arrow_message_generated.h")
target_include_directories(freshet_format SYSTEM PRIVATE "${generated}")

# Avro is a target of its own, which the client library does not link.
if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(avro)
endif()

freshet_tests(format SOURCES batch_test.cc predicate_test.cc value_test.cc)
