cmake_minimum_required(VERSION 3.16)
project(Partitions CXX)

find_package(Freshet REQUIRED)
add_executable(partitions partitions.cc)
target_link_libraries(partitions PRIVATE Freshet::client)
