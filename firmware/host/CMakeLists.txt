rnicsim_layer(driver USES rnicsim::abi INSTALL_HEADERS device.hpp machine.hpp memory.hpp verbs.hpp)
