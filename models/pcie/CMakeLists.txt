rnicsim_layer(USES rnicsim::tlm)
