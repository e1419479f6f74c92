file(GLOB sources CONFIGURE_DEPENDS *.cpp congestion/*.cpp)
rnicsim_layer(roce SOURCES ${sources} USES rnicsim::abi PRIVATE_USES fmt::fmt PkgConfig::rnicsim_isal
              INSTALL_HEADERS control.hpp opcodes.hpp packet.hpp psn.hpp transport.hpp)
