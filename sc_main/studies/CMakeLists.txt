find_package(Eigen3 REQUIRED NO_MODULE)
rnicsim_layer(INTERNAL OPTIMISE 1 USES rnicsim::run PRIVATE_USES Eigen3::Eigen nlohmann_json::nlohmann_json)
# A file that holds a heavy header is compiled alone, so that it is seldom compiled again.
set_source_files_properties(least_squares.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
