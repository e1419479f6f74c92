# A project of its own: copy this folder anywhere.
cmake_minimum_required(VERSION 3.25)
project(peek_registers LANGUAGES C CXX)

if(NOT TARGET rnicsim::kit)
    find_package(rnicsim 0.2 REQUIRED)
endif()

add_custom_command(OUTPUT rnicsim_regs.h COMMAND rnicsim::rnicsim regs --format c > rnicsim_regs.h
                   DEPENDS rnicsim::rnicsim)
add_executable(peek_registers peek_registers.cpp mac_address.c rnicsim_regs.h)
target_include_directories(peek_registers PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(peek_registers PRIVATE rnicsim::platform)
