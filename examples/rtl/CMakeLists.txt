# A project of its own: copy this folder anywhere.
cmake_minimum_required(VERSION 3.25)
project(rtl_in_the_adapter LANGUAGES CXX)

if(NOT TARGET rnicsim::kit)
    find_package(rnicsim 0.2 REQUIRED)
endif()
find_package(verilator REQUIRED)

add_library(verilated_msix STATIC verilated_msix.cpp)
verilate(verilated_msix SOURCES msix_controller.sv VERILATOR_ARGS -Wall)
set_target_properties(verilated_msix PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(verilated_msix PUBLIC .)
target_link_libraries(verilated_msix PUBLIC rnicsim::pcie)

add_executable(rtl_in_the_adapter rtl_in_the_adapter.cpp)
target_link_libraries(rtl_in_the_adapter PRIVATE verilated_msix rnicsim::kit)
