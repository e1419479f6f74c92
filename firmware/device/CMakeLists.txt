rnicsim_layer(USES rnicsim::roce fmt::fmt)
