# A project of its own: copy this folder anywhere.
cmake_minimum_required(VERSION 3.25)
project(write_responder LANGUAGES CXX)

if(NOT TARGET rnicsim::kit)
    find_package(rnicsim 0.2 REQUIRED)
endif()
find_package(verilator REQUIRED)

# The SystemVerilog testbench. Verilator writes its main().
add_executable(dpi_bench)
verilate(dpi_bench SOURCES ${RNICSIM_SV_SOURCES} write_responder.sv testbench.sv PREFIX Vtestbench TOP_MODULE testbench
         VERILATOR_ARGS --timing --main -Wall)
target_compile_features(dpi_bench PRIVATE cxx_std_20)
target_link_libraries(dpi_bench PRIVATE rnicsim::peer)

# The SystemC testbench.
add_library(verilated_responder STATIC)
verilate(verilated_responder SYSTEMC SOURCES write_responder.sv PREFIX Vresponder
         VERILATOR_ARGS --pins-bv 2 -GMAC=48'h02000a000002 -GIP=32'h0a000002)
target_link_libraries(verilated_responder PUBLIC rnicsim::kit)
add_executable(systemc_bench systemc_bench.cpp)
target_link_libraries(systemc_bench PRIVATE verilated_responder)

set_target_properties(dpi_bench verilated_responder PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
