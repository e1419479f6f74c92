rnicsim_layer(OPTIMISE 1 USES rnicsim::bridges rnicsim::net)
