rnicsim_layer(OPTIMISE 1 USES rnicsim::ethernet rnicsim::adapter rnicsim::driver rnicsim::host)
target_compile_definitions(rnicsim_exec PRIVATE
                           RNICSIM_PRELOAD_FROM_BINDIR="${RNICSIM_OWN_FILES_FROM_BINDIR}/librnicsim-uverbs.so")
add_subdirectory(preload)
