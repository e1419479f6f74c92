rnicsim_layer(support INSTALL_HEADERS bytes.hpp time.hpp)
