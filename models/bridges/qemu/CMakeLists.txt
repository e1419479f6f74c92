rnicsim_layer(OPTIMISE 1 USES rnicsim::ethernet rnicsim::adapter rnicsim::host)
target_compile_definitions(rnicsim_qemu PRIVATE RNICSIM_GUEST_FROM_BINDIR="${RNICSIM_OWN_FILES_FROM_BINDIR}/guest")

foreach(script IN ITEMS init prepare rnicsim-on session)
    configure_file(guest/${script} ${RNICSIM_OWN_FILES}/guest/${script} COPYONLY)
    install(PROGRAMS guest/${script} DESTINATION ${CMAKE_INSTALL_LIBDIR}/rnicsim/guest)
endforeach()
