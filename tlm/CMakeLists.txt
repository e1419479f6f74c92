rnicsim_layer(USES rnicsim::support PkgConfig::rnicsim_systemc fmt::fmt)
