rnicsim_testbench(studies USES rnicsim_bench_main rnicsim::studies)
