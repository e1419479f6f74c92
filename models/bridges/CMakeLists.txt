# System calls, not this code, set the pace of a bridge, so each is optimised lightly.
rnicsim_layer(OPTIMISE 1 USES rnicsim::tlm)
foreach(folder IN ITEMS ethernet verbs qemu exec peer)
    add_subdirectory(${folder})
endforeach()
