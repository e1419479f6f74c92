rnicsim_testbench(check USES rnicsim::check rnicsim_roce_rig fmt::fmt GTest::gtest_main)
target_compile_definitions(check_bench PRIVATE RNICSIM_PROGRAM="$<TARGET_FILE:rnicsim>"
                           OUTSIDE_CAPTURES="${PROJECT_SOURCE_DIR}/../shared/data/captures")
add_dependencies(check_bench rnicsim)
