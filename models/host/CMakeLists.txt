rnicsim_layer(USES rnicsim::pcie)
