rnicsim_layer(USES rnicsim::roce PRIVATE_USES fmt::fmt PkgConfig::rnicsim_isal PkgConfig::rnicsim_pcap)
