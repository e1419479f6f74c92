cmake_minimum_required(VERSION 3.25)
project(rnicsim VERSION 0.2.0 DESCRIPTION "A timed SystemC/TLM-2.0 model of an RDMA adapter" LANGUAGES C CXX)

option(RNICSIM_BUILD_TESTS "Build the testbenches and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(RNICSIM_WERROR "Treat compiler warnings as errors" OFF)
option(RNICSIM_COVERAGE "Count the lines that run, for gcov" OFF)
option(RNICSIM_PEER_ONLY "Build only librnicsim_peer, which needs neither SystemC nor rdma-core" OFF)
set(RNICSIM_SYSTEMC "" CACHE PATH "The prefix of a SystemC that CMake has installed; if empty, pkg-config finds SystemC")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(GNUInstallDirs)
# The build tree mirrors the install, so that the program finds its own files from where it stands.
file(RELATIVE_PATH RNICSIM_OWN_FILES_FROM_BINDIR ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/rnicsim)
file(RELATIVE_PATH RNICSIM_OWN_DATA_FROM_BINDIR ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_DATADIR}/rnicsim)
set(RNICSIM_OWN_FILES ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${RNICSIM_OWN_FILES_FROM_BINDIR})
include(cmake/dependencies.cmake)
include(cmake/layers.cmake)
if(RNICSIM_COVERAGE)
    include(cmake/coverage.cmake)
endif()

if(RNICSIM_PEER_ONLY)
    foreach(folder IN ITEMS tlm/support firmware/abi models/roce models/frames models/bridges/peer)
        add_subdirectory(${folder})
    endforeach()
    return()
endif()

# Lowest layer first.
foreach(folder IN ITEMS
        tlm/support firmware/abi tlm models/roce models/frames models/pcie models/host models/net models/fabric firmware/device
        models/adapter models/interfaces firmware/driver models/bridges sc_main testbenches/kit)
    add_subdirectory(${folder})
endforeach()

include(cmake/sanitizers.cmake)
include(cmake/package.cmake)

if(RNICSIM_BUILD_TESTS)
    enable_testing()
    add_subdirectory(testbenches)
endif()
