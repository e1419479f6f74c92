rnicsim_testbench(kit USES rnicsim_bench_main rnicsim::kit)
