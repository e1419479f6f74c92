# The programs that scripts/bench runs.
add_executable(rnicsim_speed workloads.cpp)
target_link_libraries(rnicsim_speed PRIVATE rnicsim::platform PkgConfig::rnicsim_isal)
rnicsim_compile_settings(rnicsim_speed)
target_compile_options(rnicsim_speed PRIVATE $<$<CONFIG:Release>:-O1>)

add_executable(empty_systemc empty_systemc.cpp)
target_link_libraries(empty_systemc PRIVATE ${rnicsim_systemc_target})
rnicsim_compile_settings(empty_systemc)

# It runs under `rnicsim exec`, so it is built without sanitizers, as a user's program would be.
if(TARGET rnicsim_uverbs)
    find_library(RNICSIM_IBVERBS ibverbs REQUIRED)
    add_executable(threaded_writes threaded_writes.cpp)
    target_link_libraries(threaded_writes PRIVATE exec_endpoints ${RNICSIM_IBVERBS})
    rnicsim_compile_settings(threaded_writes)
    target_compile_options(threaded_writes PRIVATE -O1 -fno-sanitize=all)
    target_link_options(threaded_writes PRIVATE -fno-sanitize=all)
endif()

add_library(peer_share MODULE peer_share.c)
set_target_properties(peer_share PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
target_compile_options(peer_share PRIVATE -Wall -Wextra)

# By name, because Debian's pkg-config files for ns-3 hold broken flags.
set(ns3_libraries "")
foreach(part IN ITEMS applications internet point-to-point network core)
    find_library(RNICSIM_NS3_${part} ns3-${part})
    list(APPEND ns3_libraries ${RNICSIM_NS3_${part}})
endforeach()
if(RNICSIM_NS3_core)
    add_executable(ns3_udp EXCLUDE_FROM_ALL ns3_udp.cpp)
    target_link_libraries(ns3_udp PRIVATE ${ns3_libraries})
    rnicsim_compile_settings(ns3_udp)
endif()
