rnicsim_layer(support INSTALL_HEADERS bytes.hpp input_error.hpp time.hpp)
