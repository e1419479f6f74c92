rnicsim_layer(host USES rnicsim::pcie)
