add_subdirectory(golden)
add_subdirectory(conformance)

# The C library. It is shared, since simulators and Python load it, and shows nothing but its C functions.
set(root ${PROJECT_BINARY_DIR}/layers/peer)
file(MAKE_DIRECTORY ${root}/rnicsim)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/peer.h ${root}/rnicsim/peer.h SYMBOLIC)
add_library(rnicsim_peer SHARED c_boundary.cpp c_peer.cpp c_suite.cpp dpi.cpp)
add_library(rnicsim::peer ALIAS rnicsim_peer)
rnicsim_compile_settings(rnicsim_peer)
target_include_directories(rnicsim_peer PUBLIC $<BUILD_INTERFACE:${root}> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(rnicsim_peer PRIVATE rnicsim::conformance)
target_compile_options(rnicsim_peer PRIVATE -fno-semantic-interposition $<$<CONFIG:Release>:-O2>)
target_link_options(rnicsim_peer PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(rnicsim_peer PROPERTIES EXPORT_NAME peer SOVERSION 1 LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBDIR})
set_property(GLOBAL APPEND PROPERTY RNICSIM_LIBRARIES rnicsim_peer)
install(TARGETS rnicsim_peer EXPORT rnicsim)
install(FILES peer.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/rnicsim)

# SystemVerilog. The package comes first.
set(RNICSIM_SV_SOURCES ${CMAKE_CURRENT_SOURCE_DIR}/sv/rnicsim_pkg.sv ${CMAKE_CURRENT_SOURCE_DIR}/sv/rnicsim_axis_peer.sv
    CACHE INTERNAL "The peer's SystemVerilog")
install(FILES ${RNICSIM_SV_SOURCES} DESTINATION ${CMAKE_INSTALL_DATADIR}/rnicsim/sv)

# Python, in the build tree as in the install. The package finds the library by a link among its own files.
set(python_folder lib/python3/dist-packages)
set(package ${PROJECT_BINARY_DIR}/${python_folder}/rnicsim)
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/python/rnicsim python/rnicsim/*.py python/rnicsim/py.typed)
foreach(module IN LISTS modules)
    configure_file(python/rnicsim/${module} ${package}/${module} COPYONLY)
endforeach()
file(RELATIVE_PATH library ${package} ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBDIR}/librnicsim_peer.so.1)
file(CREATE_LINK ${library} ${package}/librnicsim_peer.so SYMBOLIC)
install(DIRECTORY ${package} DESTINATION ${python_folder} PATTERN __pycache__ EXCLUDE)

file(RELATIVE_PATH prefix_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
string(REGEX REPLACE "/$" "" prefix_from_pkgconfig ${prefix_from_pkgconfig})
configure_file(rnicsim-peer.pc.in rnicsim-peer.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/rnicsim-peer.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
