include(${CMAKE_CURRENT_LIST_DIR}/dependencies.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/rnicsim-targets.cmake)
set(RNICSIM_SV_SOURCES rnicsim_pkg.sv rnicsim_axis_peer.sv)
list(TRANSFORM RNICSIM_SV_SOURCES PREPEND ${CMAKE_CURRENT_LIST_DIR}/@sv_from_package@/)
