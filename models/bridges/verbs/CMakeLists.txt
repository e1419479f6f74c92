rnicsim_layer(OPTIMISE 1 USES rnicsim::bridges rnicsim::adapter rnicsim::host
              PRIVATE_USES PkgConfig::rnicsim_ibverbs)
