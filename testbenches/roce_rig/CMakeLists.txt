# Shared by the benches of the transport, the capture checker and the whole system, and by the fuzz targets.
add_library(rnicsim_roce_rig STATIC node.cpp pcap_file.cpp rig.cpp rig_runner.cpp)
target_link_libraries(rnicsim_roce_rig PUBLIC rnicsim::stimulus PRIVATE fmt::fmt)
target_include_directories(rnicsim_roce_rig PUBLIC ${PROJECT_SOURCE_DIR}/testbenches)
rnicsim_compile_settings(rnicsim_roce_rig)
