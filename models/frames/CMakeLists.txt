rnicsim_layer(USES rnicsim::roce rnicsim::support PRIVATE_USES fmt::fmt)
