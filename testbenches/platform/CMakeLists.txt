rnicsim_testbench(platform USES rnicsim_bench_main rnicsim::platform nlohmann_json::nlohmann_json)
target_compile_definitions(platform_bench PRIVATE STORED_FILES="${PROJECT_SOURCE_DIR}/testbenches/stored")
