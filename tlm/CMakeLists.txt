rnicsim_layer(tlm USES rnicsim::support PkgConfig::rnicsim_systemc fmt::fmt)
