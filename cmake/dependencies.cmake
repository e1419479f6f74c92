# Finds what the libraries link against. The installed package includes this file too.
find_package(fmt REQUIRED GLOBAL)
find_package(nlohmann_json REQUIRED GLOBAL)
find_package(PkgConfig REQUIRED)
# A project that links only the models can do without rdma-core, libnl and libpcap.
if(PROJECT_NAME STREQUAL "rnicsim")
    set(rnicsim_for_bridges REQUIRED)
endif()
pkg_check_modules(rnicsim_icu REQUIRED IMPORTED_TARGET GLOBAL icu-uc)
pkg_check_modules(rnicsim_isal REQUIRED IMPORTED_TARGET GLOBAL libisal)
pkg_check_modules(rnicsim_pcap ${rnicsim_for_bridges} IMPORTED_TARGET GLOBAL libpcap)

# libcsv has neither a CMake package nor a pkg-config file.
if(NOT TARGET rnicsim::libcsv)
    find_library(RNICSIM_CSV_LIBRARY csv REQUIRED)
    add_library(rnicsim::libcsv UNKNOWN IMPORTED GLOBAL)
    set_target_properties(rnicsim::libcsv PROPERTIES IMPORTED_LOCATION ${RNICSIM_CSV_LIBRARY})
endif()

if(RNICSIM_PEER_ONLY)
    return()
endif()

find_package(tomlplusplus REQUIRED GLOBAL)
pkg_check_modules(rnicsim_ibverbs ${rnicsim_for_bridges} IMPORTED_TARGET GLOBAL libibverbs libibumad libnl-route-3.0)

# SystemC installs a pkg-config file if it is built with configure, as Debian's is, and a CMake package otherwise.
if(RNICSIM_SYSTEMC)
    find_package(SystemCLanguage REQUIRED GLOBAL PATHS ${RNICSIM_SYSTEMC} NO_DEFAULT_PATH)
    set(rnicsim_systemc_target SystemC::systemc)
    set(rnicsim_systemc_VERSION ${SystemCLanguage_VERSION})
    get_target_property(rnicsim_systemc_library SystemC::systemc LOCATION)
else()
    pkg_check_modules(rnicsim_systemc REQUIRED IMPORTED_TARGET GLOBAL systemc)
    set(rnicsim_systemc_target PkgConfig::rnicsim_systemc)
    list(GET rnicsim_systemc_LINK_LIBRARIES 0 rnicsim_systemc_library)
endif()

# SystemC links only with code that claims the C++ standard which the library was built with. It names that
# standard in a symbol.
if(NOT RNICSIM_SC_CPLUSPLUS)
    file(STRINGS ${rnicsim_systemc_library} rnicsim_api_symbol REGEX "sc_api_version_[0-9_]+cxx[0-9]+" LIMIT_COUNT 1)
    if(NOT rnicsim_api_symbol MATCHES "cxx([0-9]+)")
        message(FATAL_ERROR "Cannot tell which C++ standard ${rnicsim_systemc_library} was built with. "
                            "Set RNICSIM_SC_CPLUSPLUS, for example to 201703L.")
    endif()
    set(RNICSIM_SC_CPLUSPLUS ${CMAKE_MATCH_1}L CACHE STRING "The C++ standard of the SystemC library")
endif()
set_property(TARGET ${rnicsim_systemc_target} APPEND PROPERTY
             INTERFACE_COMPILE_DEFINITIONS SC_CPLUSPLUS=${RNICSIM_SC_CPLUSPLUS} SC_INCLUDE_DYNAMIC_PROCESSES)
