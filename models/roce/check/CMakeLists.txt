rnicsim_layer(check USES rnicsim::roce PRIVATE_USES fmt::fmt PkgConfig::rnicsim_isal PkgConfig::rnicsim_pcap)
