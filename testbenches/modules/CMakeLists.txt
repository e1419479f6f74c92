rnicsim_testbench(modules USES rnicsim_bench_main rnicsim::host rnicsim::interfaces)
