rnicsim_layer(tlm USES rnicsim::support PkgConfig::rnicsim_systemc fmt::fmt
              PRIVATE_USES PkgConfig::rnicsim_icu rnicsim::libcsv)
