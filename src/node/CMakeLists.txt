freshet_module(node
  SOURCES node.cc
  PUBLIC freshet_job)
