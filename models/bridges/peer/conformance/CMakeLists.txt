rnicsim_layer(OPTIMISE 1 USES rnicsim::golden)
