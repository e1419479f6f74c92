rnicsim_layer(bridges USES rnicsim::adapter rnicsim::driver rnicsim::host rnicsim::net
              PRIVATE_USES PkgConfig::rnicsim_ibverbs)

cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_BINDIR} OUTPUT_VARIABLE libraries)
target_compile_definitions(rnicsim_bridges PRIVATE
                           RNICSIM_PRELOAD_FROM_BINDIR="${libraries}/rnicsim/librnicsim-uverbs.so"
                           RNICSIM_GUEST_FROM_BINDIR="${libraries}/rnicsim/guest")
if(TARGET rnicsim_uverbs)
    set_target_properties(rnicsim_uverbs PROPERTIES
                          LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${libraries}/rnicsim)
    add_dependencies(rnicsim_bridges rnicsim_uverbs)
endif()

foreach(script IN ITEMS init prepare rnicsim-on session)
    configure_file(qemu/guest/${script} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${libraries}/rnicsim/guest/${script} COPYONLY)
    install(PROGRAMS qemu/guest/${script} DESTINATION ${CMAKE_INSTALL_LIBDIR}/rnicsim/guest)
endforeach()

# System calls, not this code, set the pace of a bridge.
target_compile_options(rnicsim_bridges PRIVATE $<$<CONFIG:Release>:-O1>)
