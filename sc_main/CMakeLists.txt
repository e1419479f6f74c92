# The presets are compiled in, so that they are found wherever the library or the program ends up.
file(GLOB presets CONFIGURE_DEPENDS presets/*.toml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${presets})
set(preset_rows "")
foreach(file IN LISTS presets)
    cmake_path(GET file STEM LAST_ONLY name)
    file(READ ${file} text)
    string(APPEND preset_rows "{\"${name}\", R\"toml(${text})toml\"},\n")
endforeach()
file(GENERATE OUTPUT presets.inc CONTENT "${preset_rows}")

file(GLOB sources CONFIGURE_DEPENDS *.cpp analysis/*.cpp replay/*.cpp waves/*.cpp rules/*.cpp split/*.cpp)
file(GLOB commands CONFIGURE_DEPENDS cli/*.cpp)
set(layers rnicsim::adapter rnicsim::driver rnicsim::host rnicsim::interfaces rnicsim::net rnicsim::bridges)
rnicsim_layer(platform SOURCES ${sources} USES ${layers}
              PRIVATE_USES nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus
              INSTALL_HEADERS nic.hpp testbench.hpp wave_options.hpp wave_trace.hpp)
target_include_directories(rnicsim_platform PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

# Calibration and sweeps, which only the program uses.
find_package(Eigen3 REQUIRED NO_MODULE)
file(GLOB studies CONFIGURE_DEPENDS studies/*.cpp)
add_library(rnicsim_studies STATIC ${studies})
target_link_libraries(rnicsim_studies PUBLIC rnicsim::platform PRIVATE Eigen3::Eigen nlohmann_json::nlohmann_json)
rnicsim_compile_settings(rnicsim_studies)
# Not -O0: the linker takes these copies of the JSON templates for the results and the timeline too.
target_compile_options(rnicsim_studies PRIVATE $<$<CONFIG:Release>:-O1>)

find_package(CLI11 REQUIRED)
add_executable(rnicsim ${commands})
target_link_libraries(rnicsim PRIVATE rnicsim_studies rnicsim::check CLI11::CLI11)
rnicsim_compile_settings(rnicsim)
install(TARGETS rnicsim EXPORT rnicsim)

cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_BINDIR} OUTPUT_VARIABLE libraries)
target_compile_definitions(rnicsim_platform PRIVATE RNICSIM_MPI_FROM_BINDIR="${libraries}/rnicsim/librnicsim-mpi.so")
add_subdirectory(split/mpi)

# These hold the heavy headers, and are compiled alone so that they are seldom compiled again.
set_source_files_properties(settings_file.cpp table.cpp analysis/timeline.cpp cli/main.cpp studies/least_squares.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_source_files_properties(cli/main.cpp PROPERTIES COMPILE_OPTIONS -O0)
target_compile_definitions(rnicsim PRIVATE RNICSIM_VERSION="${PROJECT_VERSION}")

# Nothing here runs for each packet, and optimising it fully would double its build time.
target_compile_options(rnicsim PRIVATE $<$<CONFIG:Release>:-Og>)
target_compile_options(rnicsim_platform PRIVATE $<$<CONFIG:Release>:-O1>)
