freshet_module(job
  SOURCES memory.cc monitor.cc roster.cc status_store.cc supervisor.cc table_writer.cc
  PUBLIC freshet_transaction
  PRIVATE nlohmann_json::nlohmann_json)

freshet_tests(job SOURCES job_test.cc memory_test.cc)
