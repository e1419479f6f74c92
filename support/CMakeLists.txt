rnicsim_layer(support INSTALL_HEADERS bytes.hpp diagnosis.hpp input_error.hpp stopwatch.hpp time.hpp)
