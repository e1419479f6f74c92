rnicsim_layer(abi USES rnicsim::support INSTALL_HEADERS addresses.hpp commands.hpp flows.hpp names.hpp static_rate.hpp
              verbs.hpp)
