# The golden peer in SystemC. testbenches/cli tests its C, Python and SystemVerilog fronts.
rnicsim_testbench(peer USES rnicsim_bench_main rnicsim::kit)
