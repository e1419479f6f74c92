rnicsim_layer(USES rnicsim::tlm rnicsim::frames)
