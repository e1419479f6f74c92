# A project of its own: copy this folder anywhere.
cmake_minimum_required(VERSION 3.25)
project(verbs_conformance LANGUAGES C CXX)

if(NOT TARGET rnicsim::peer)
    find_package(rnicsim 0.2 REQUIRED)
endif()

add_executable(verbs-conformance verbs_conformance.c)
set_target_properties(verbs-conformance PROPERTIES C_STANDARD 99)
target_link_libraries(verbs-conformance PRIVATE rnicsim::peer ibverbs)
