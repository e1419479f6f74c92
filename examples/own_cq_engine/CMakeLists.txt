# A project of its own: copy this folder anywhere.
cmake_minimum_required(VERSION 3.25)
project(own_cq_engine LANGUAGES CXX)

if(NOT TARGET rnicsim::kit)
    find_package(rnicsim 0.2 REQUIRED)
endif()

add_executable(own_cq_engine own_cq_engine.cpp)
target_link_libraries(own_cq_engine PRIVATE rnicsim::kit)
