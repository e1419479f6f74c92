rnicsim_layer(device USES rnicsim::roce fmt::fmt)
