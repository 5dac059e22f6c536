cmake_minimum_required(VERSION 3.20)
project(muon_step LANGUAGES CXX)

find_package(muonbench 0.1 REQUIRED)
add_executable(muon_step main.cpp)
target_link_libraries(muon_step PRIVATE muonbench::muonbench)
