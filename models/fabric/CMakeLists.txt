rnicsim_layer(USES rnicsim::net)
