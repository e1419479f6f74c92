rnicsim_layer(OPTIMISE 1 USES rnicsim::system PRIVATE_USES nlohmann_json::nlohmann_json)
# A file that holds a heavy header is compiled alone, so that it is seldom compiled again.
set_source_files_properties(analysis/timeline.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
