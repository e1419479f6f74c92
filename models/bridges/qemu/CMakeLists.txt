rnicsim_layer(OPTIMISE 1 USES rnicsim::ethernet rnicsim::adapter rnicsim::host)

foreach(script IN ITEMS init prepare rnicsim-on session unpack-module)
    configure_file(guest/${script} ${RNICSIM_OWN_FILES}/guest/${script} COPYONLY)
    install(PROGRAMS guest/${script} DESTINATION ${CMAKE_INSTALL_LIBDIR}/rnicsim/guest)
endforeach()
