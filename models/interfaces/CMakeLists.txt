rnicsim_layer(interfaces USES rnicsim::adapter)
