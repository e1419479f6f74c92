rnicsim_layer(stimulus USES rnicsim::roce PRIVATE_USES fmt::fmt INSTALL_HEADERS traffic.hpp)
