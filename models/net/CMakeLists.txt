rnicsim_layer(net USES rnicsim::tlm rnicsim::roce)
