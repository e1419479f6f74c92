# A project of its own: copy this folder anywhere.
cmake_minimum_required(VERSION 3.25)
project(blocks_alone LANGUAGES CXX)

if(NOT TARGET rnicsim::kit)
    find_package(rnicsim 0.2 REQUIRED)
endif()

add_executable(doorbell_decoder_alone doorbell_decoder_alone.cpp)
target_link_libraries(doorbell_decoder_alone PRIVATE rnicsim::interfaces)

add_executable(cq_engine_alone cq_engine_alone.cpp)
target_link_libraries(cq_engine_alone PRIVATE rnicsim::interfaces)
