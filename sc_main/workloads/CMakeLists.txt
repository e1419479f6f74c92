rnicsim_layer(USES rnicsim::system)
