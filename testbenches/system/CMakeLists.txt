rnicsim_testbench(system USES rnicsim_bench_main rnicsim::platform)
