rnicsim_layer(abi USES rnicsim::support INSTALL_HEADERS addresses.hpp commands.hpp names.hpp verbs.hpp)
