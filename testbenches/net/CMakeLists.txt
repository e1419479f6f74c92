rnicsim_testbench(net USES rnicsim_bench_main rnicsim::net)
