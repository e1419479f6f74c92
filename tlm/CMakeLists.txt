rnicsim_layer(USES rnicsim::support ${rnicsim_systemc_target} fmt::fmt)
