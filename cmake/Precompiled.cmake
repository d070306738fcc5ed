# Libraries' headers that are parsed once, for the compiler and for clang-tidy alike. That would
# otherwise be about half of a cold build.

set(common_headers
  algorithm array atomic chrono condition_variable deque filesystem functional map memory mutex
  optional random ranges set shared_mutex span stop_token string thread unordered_map vector
  boost/algorithm/string.hpp)
# fmt optimizes itself by a pragma. GCC would keep __OPTIMIZE__ defined after the precompiled header,
# and SSE intrinsics would then not compile at -O0.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  list(APPEND common_headers fmt/chrono.h fmt/format.h fmt/ranges.h spdlog/spdlog.h)
endif()
list(TRANSFORM common_headers REPLACE ".+" "<\\0>")
add_custom_target(precompiled)

# Makes the target precompiled_<name>, from those headers and these.
function(freshet_precompile name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "HEADERS;LINK")
  set(empty "${PROJECT_BINARY_DIR}/precompiled_${name}.cc")
  file(CONFIGURE OUTPUT "${empty}" CONTENT "")
  add_library(precompiled_${name} OBJECT "${empty}")
  target_link_libraries(precompiled_${name} PRIVATE fmt::fmt spdlog::spdlog boost_headers ${ARG_LINK})
  target_precompile_headers(precompiled_${name} PRIVATE ${ARG_HEADERS} ${common_headers})
  add_dependencies(precompiled precompiled_${name})
endfunction()

freshet_precompile(common)
freshet_precompile(protobuf
  HEADERS <google/protobuf/extension_set.h> <google/protobuf/generated_message_tctable_decl.h>
    <google/protobuf/generated_message_util.h> <google/protobuf/repeated_field.h>
  LINK protobuf::libprotobuf-lite)
