rnicsim_testbench(handover USES rnicsim::exec rnicsim_bench_main)
