# A project of its own: copy this folder anywhere.
cmake_minimum_required(VERSION 3.25)
project(write_under_loss LANGUAGES CXX)

set(RNICSIM_GIT_URL "" CACHE STRING "Build rnicsim from this repository in place of using an installed one")
if(RNICSIM_GIT_URL)
    include(FetchContent)
    FetchContent_Declare(rnicsim GIT_REPOSITORY ${RNICSIM_GIT_URL} GIT_TAG main)
    FetchContent_MakeAvailable(rnicsim)
else()
    find_package(rnicsim 0.2 REQUIRED)
endif()

add_executable(write_under_loss write_under_loss.cpp)
target_link_libraries(write_under_loss PRIVATE rnicsim::platform)
