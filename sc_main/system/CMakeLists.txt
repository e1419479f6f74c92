rnicsim_layer(USES rnicsim::scenario rnicsim::driver rnicsim::ethernet PRIVATE_USES rnicsim::verbs)
add_subdirectory(mpi)
