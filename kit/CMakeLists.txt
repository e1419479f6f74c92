add_subdirectory(stimulus)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
rnicsim_layer(kit SOURCES ${sources} USES rnicsim::platform rnicsim::stimulus PRIVATE_USES rnicsim::check
              INSTALL_HEADERS checkers.hpp coverage.hpp fixture.hpp)
target_compile_options(rnicsim_kit PRIVATE $<$<CONFIG:Release>:-O1>)
