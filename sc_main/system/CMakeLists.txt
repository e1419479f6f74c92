rnicsim_layer(OPTIMISE 1 USES rnicsim::scenario rnicsim::driver rnicsim::ethernet PRIVATE_USES rnicsim::verbs)
target_compile_definitions(rnicsim_system PRIVATE
                           RNICSIM_MPI_FROM_BINDIR="${RNICSIM_OWN_FILES_FROM_BINDIR}/librnicsim-mpi.so")
add_subdirectory(mpi)
