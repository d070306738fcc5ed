# It replaces the C library's locks and threads, as the sanitizers do too.
if(FRESHET_SANITIZE)
  return()
endif()

freshet_module(simulation PRECOMPILED protobuf
  SOURCES checker.cc etcd.cc faults.cc network.cc run.cc scheduler.cc server.cc workload.cc
  PUBLIC freshet_testing protobuf::libprotobuf-lite ${CMAKE_DL_LIBS})

add_executable(simulate libc.cc main.cc)
target_link_libraries(simulate PRIVATE freshet_simulation)
set_target_properties(simulate PROPERTIES ENABLE_EXPORTS ON)
