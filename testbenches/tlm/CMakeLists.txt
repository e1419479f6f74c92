rnicsim_testbench(tlm USES rnicsim_bench_main)
