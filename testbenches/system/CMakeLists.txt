rnicsim_testbench(system USES rnicsim_bench_main rnicsim::platform)

add_test(NAME system.LongEndurance COMMAND system_bench --gtest_filter=Endurance.*/at)
set_tests_properties(system.LongEndurance PROPERTIES LABELS full TIMEOUT 3600 ENVIRONMENT RNICSIM_CYCLES=100000)

add_test(NAME system.ManyFabrics COMMAND system_bench --gtest_filter=Shortcuts.TurnsChangeNothingInRandomFabrics)
set_tests_properties(system.ManyFabrics PROPERTIES LABELS full TIMEOUT 3600 ENVIRONMENT RNICSIM_SEEDS=3000)
