# A project of its own: copy this folder anywhere.
cmake_minimum_required(VERSION 3.25)
project(own_interface LANGUAGES C CXX)

if(NOT TARGET rnicsim::kit)
    find_package(rnicsim 0.2 REQUIRED)
endif()

add_custom_command(OUTPUT rnicsim_native.h
                   COMMAND rnicsim::rnicsim regs --format c --interface native > rnicsim_native.h
                   DEPENDS rnicsim::rnicsim)
add_executable(own_interface own_interface.cpp driver.c rnicsim_native.h)
set_target_properties(own_interface PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_include_directories(own_interface PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(own_interface PRIVATE rnicsim::platform)
