rnicsim_testbench(platform USES rnicsim_bench_main rnicsim::platform)
