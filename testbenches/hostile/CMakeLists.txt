rnicsim_testbench(hostile USES rnicsim_bench_main rnicsim::run rnicsim::qemu mlx5_test_driver)
