rnicsim_layer(pcie USES rnicsim::tlm)
