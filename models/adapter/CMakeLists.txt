rnicsim_layer(USES rnicsim::pcie rnicsim::net rnicsim::device)
# One translation unit, so that a packet's path is inlined across files.
set_target_properties(rnicsim_adapter PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
