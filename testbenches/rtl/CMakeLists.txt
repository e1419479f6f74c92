# The bench of the C++ MSI-X controller, unchanged, on the RTL of examples/rtl.
if(TARGET verilated_msix)
    rnicsim_testbench(rtl USES rnicsim_bench_main verilated_msix)
    target_sources(rtl_bench PRIVATE ../modules/msix_test.cpp)
    target_compile_definitions(rtl_bench PRIVATE RNICSIM_MSIX_IS_RTL)
else()
    add_test(NAME rtl.MsixBench COMMAND sh -c "echo Verilator is not installed && exit 77")
    set_tests_properties(rtl.MsixBench PROPERTIES SKIP_RETURN_CODE 77)
endif()
