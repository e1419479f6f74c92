rnicsim_testbench(foreign USES rnicsim_bench_main rnicsim::kit)
