rnicsim_layer(adapter USES rnicsim::pcie rnicsim::net rnicsim::device)
