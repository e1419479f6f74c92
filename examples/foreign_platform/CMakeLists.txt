# A project of its own: copy this folder anywhere.
cmake_minimum_required(VERSION 3.25)
project(foreign_platform LANGUAGES CXX)

if(NOT TARGET rnicsim::kit)
    find_package(rnicsim 0.2 REQUIRED)
endif()

add_executable(foreign_platform foreign_platform.cpp)
target_link_libraries(foreign_platform PRIVATE rnicsim::kit)
