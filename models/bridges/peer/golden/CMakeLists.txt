rnicsim_layer(USES rnicsim::frames rnicsim::check fmt::fmt)
