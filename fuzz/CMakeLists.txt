add_library(fuzz_inputs STATIC inputs.cc)
target_include_directories(fuzz_inputs PUBLIC .)
target_link_libraries(fuzz_inputs PUBLIC freshet_test_data freshet_wire)

add_executable(write_seeds write_seeds.cc)
target_link_libraries(write_seeds PRIVATE fuzz_inputs)
add_custom_target(fuzzers DEPENDS write_seeds)

# Other presets only compile them, which keeps them from rotting.
foreach(fuzzer batch_fuzzer frame_fuzzer row_fuzzer)
  if(FRESHET_SANITIZE MATCHES fuzzer)
    add_executable(${fuzzer} ${fuzzer}.cc)
    target_link_options(${fuzzer} PRIVATE -fsanitize=fuzzer)
    add_dependencies(fuzzers ${fuzzer})
  else()
    add_library(${fuzzer} OBJECT ${fuzzer}.cc)
  endif()
  target_link_libraries(${fuzzer} PRIVATE fuzz_inputs)
endforeach()
