freshet_module(job
  SOURCES monitor.cc roster.cc status_store.cc supervisor.cc
  PUBLIC freshet_transaction
  PRIVATE nlohmann_json::nlohmann_json)

freshet_tests(job SOURCES job_test.cc)
