rnicsim_layer()
# Only the headers of support, so that the transport, the driver and the preloaded library link none of its libraries.
target_include_directories(rnicsim_abi INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/layers/support>)
