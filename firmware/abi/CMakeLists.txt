rnicsim_layer(USES rnicsim::support)
