rnicsim_layer(USES rnicsim::abi)
