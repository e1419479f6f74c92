file(GLOB sources CONFIGURE_DEPENDS *.cpp)
file(GLOB algorithms CONFIGURE_DEPENDS congestion/*.cpp)
rnicsim_layer(roce SOURCES ${sources} ${algorithms} USES rnicsim::abi PRIVATE_USES fmt::fmt PkgConfig::rnicsim_isal
              INSTALL_HEADERS control.hpp opcodes.hpp packet.hpp psn.hpp stalls.hpp transport.hpp)
# One translation unit, so that a packet's path is inlined across files.
set_target_properties(rnicsim_roce PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(rnicsim_roce PRIVATE $<$<CONFIG:Release>:-O3>)

# Each file in congestion/ is an algorithm of that name.
list(TRANSFORM algorithms REPLACE "^.*/([^/]+)\\.cpp$" "RNICSIM_ALGORITHM(\\1)")
list(JOIN algorithms "\n" algorithms)
file(CONFIGURE OUTPUT generated/congestion_algorithms.inc CONTENT "${algorithms}\n")
target_include_directories(rnicsim_roce PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

add_subdirectory(check)
