rnicsim_layer(USES rnicsim::roce PRIVATE_USES fmt::fmt)
