if(NOT TARGET rnicsim_uverbs)
    return()
endif()
rnicsim_testbench(backend USES rnicsim_bench_main rnicsim::system rnicsim::verbs PkgConfig::rnicsim_ibverbs)
target_compile_definitions(backend_bench PRIVATE RNICSIM_PROGRAM="$<TARGET_FILE:rnicsim>")
add_dependencies(backend_bench rnicsim rnicsim_uverbs)
# The backend's calls of these go to mock_port.cpp.
foreach(name IN ITEMS ibv_open_device ibv_query_device ibv_modify_qp ibv_reg_mr_iova2 ibv_dereg_mr _ibv_query_gid_table
                      umad_open_port umad_close_port umad_get_fd umad_register2 umad_send umad_recv)
    target_link_options(backend_bench PRIVATE LINKER:--wrap=${name})
endforeach()
