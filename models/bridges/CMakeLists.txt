rnicsim_layer(bridges USES rnicsim::host rnicsim::driver)

cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_BINDIR} OUTPUT_VARIABLE libraries)
target_compile_definitions(rnicsim_bridges PRIVATE
                           RNICSIM_PRELOAD_FROM_BINDIR="${libraries}/rnicsim/librnicsim-uverbs.so")
if(TARGET rnicsim_uverbs)
    set_target_properties(rnicsim_uverbs PROPERTIES
                          LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${libraries}/rnicsim)
    add_dependencies(rnicsim_bridges rnicsim_uverbs)
endif()

# System calls, not this code, set the pace of a bridge.
target_compile_options(rnicsim_bridges PRIVATE $<$<CONFIG:Release>:-O1>)
