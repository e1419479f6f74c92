rnicsim_layer(OPTIMISE 1 USES rnicsim::observe rnicsim::workloads)
