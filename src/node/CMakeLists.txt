freshet_module(node
  SOURCES forwarding.cc node.cc
  PUBLIC freshet_job)
