add_subdirectory(stimulus)
rnicsim_layer(OPTIMISE 1 USES rnicsim::platform rnicsim::stimulus rnicsim::conformance)
