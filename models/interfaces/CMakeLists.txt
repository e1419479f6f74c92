rnicsim_layer(USES rnicsim::adapter)
