rnicsim_testbench(kit USES rnicsim_bench_main rnicsim::kit)
target_compile_definitions(kit_bench PRIVATE STORED_FILES="${PROJECT_SOURCE_DIR}/testbenches/stored")
