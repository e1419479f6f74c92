rnicsim_layer(OPTIMISE 1 PRIVATE_USES fmt::fmt nlohmann_json::nlohmann_json PkgConfig::rnicsim_icu rnicsim::libcsv)
target_compile_definitions(rnicsim_support PRIVATE RNICSIM_OWN_FILES_FROM_BINDIR="${RNICSIM_OWN_FILES_FROM_BINDIR}"
                           RNICSIM_OWN_DATA_FROM_BINDIR="${RNICSIM_OWN_DATA_FROM_BINDIR}")
# It holds a heavy header, and is compiled alone so that it is seldom compiled again.
set_source_files_properties(table.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
