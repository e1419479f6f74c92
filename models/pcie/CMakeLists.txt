rnicsim_layer(pcie USES rnicsim::tlm INSTALL_HEADERS msix_rtl.hpp)
