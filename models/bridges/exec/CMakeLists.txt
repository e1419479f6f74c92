rnicsim_layer(OPTIMISE 1 USES rnicsim::ethernet rnicsim::adapter rnicsim::driver rnicsim::host)
add_subdirectory(preload)
