rnicsim_layer(OPTIMISE 1 USES rnicsim::run)
# A program that uses only Nic then links nothing of the bridges.
set_target_properties(rnicsim_platform PROPERTIES UNITY_BUILD OFF)
