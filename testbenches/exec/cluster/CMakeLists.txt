# Tests of the hosts as a cluster, with the middleware that runs on one.
find_package(MPI COMPONENTS C)
if(MPI_C_FOUND)
    add_executable(mpi_check mpi_check.c)
    target_link_libraries(mpi_check PRIVATE MPI::MPI_C)
    target_compile_options(mpi_check PRIVATE -O1 -fno-sanitize=all)
    target_link_options(mpi_check PRIVATE -fno-sanitize=all)
endif()

set(script ../cluster_test.py)
foreach(name IN ITEMS Hosts OwnTime Strangers Mpi Middleware)
    rnicsim_exec_test(${name})
endforeach()
rnicsim_exec_test(MpiFull LABELS full TIMEOUT 3600)
